use tonic_build::manual::{Builder, Method, Service};
fn main() {
    let m = Method::builder()
        .name("should_rate_limit")
        .route_name("ShouldRateLimit")
        .input_type("crate::Req")
        .output_type("crate::Resp")
        .codec_path("tonic_prost::ProstCodec")
        .build();
    let s = Service::builder()
        .name("RateLimitService")
        .package("envoy.service.ratelimit.v3")
        .method(m)
        .build();
    Builder::new().build_client(false).compile(&[s]); // needs no protoc
}
