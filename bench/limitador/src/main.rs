//! The published `limitador` library behind the Envoy RLS method, on loopback, one thread.
//! Usage: limitador-shim PORT REDIS_PORT
//! Domain "bench" has Wappfy's limit, 100 a minute, for each value of entry "k".
use limitador::AsyncRateLimiter;
use limitador::limit::{Context, Expression, Limit};
use limitador::storage::redis::AsyncRedisStorage;
use std::{collections::HashMap, time::Duration};
use tonic::{Request, Response, Status};
include!(concat!(env!("OUT_DIR"), "/envoy.service.ratelimit.v3.RateLimitService.rs"));

#[derive(prost::Message)]
pub struct DescriptorEntry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}
#[derive(prost::Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<DescriptorEntry>,
}
#[derive(prost::Message)]
pub struct Req {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}
#[derive(prost::Message)]
pub struct Resp {
    #[prost(int32, tag = "1")]
    overall_code: i32,
}

struct Shim {
    limiter: AsyncRateLimiter,
}

#[tonic::async_trait]
impl rate_limit_service_server::RateLimitService for Shim {
    async fn should_rate_limit(&self, req: Request<Req>) -> Result<Response<Resp>, Status> {
        let req = req.into_inner();
        let vars: HashMap<_, _> =
            req.descriptors.into_iter().flat_map(|d| d.entries).map(|e| (e.key, e.value)).collect();
        let (ns, ctx) = (req.domain.into(), Context::from(vars));
        let reserved = self.limiter.reserve(&ns, &ctx, 1, Some(Duration::from_secs(1))).await;
        let limited =
            reserved.map(|r| r.limited).map_err(|e| Status::unavailable(e.to_string()))?;
        Ok(Response::new(Resp { overall_code: if limited { 2 } else { 1 } }))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let a: Vec<String> = std::env::args().collect();
    let store =
        AsyncRedisStorage::new(&format!("redis://127.0.0.1:{}", a[2].parse::<u16>()?)).await?;
    let limiter = AsyncRateLimiter::new_with_storage(Box::new(store));
    limiter.add_limit(Limit::new("bench", 100, 60, [], [Expression::parse("k").unwrap()]));
    let svc = rate_limit_service_server::RateLimitServiceServer::new(Shim { limiter });
    tonic::transport::Server::builder()
        .add_service(svc)
        .serve(([127, 0, 0, 1], a[1].parse()?).into())
        .await?;
    Ok(())
}
