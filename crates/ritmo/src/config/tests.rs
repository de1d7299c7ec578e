use ritmo_core::access::{KeyHash, Role};
use secrecy::ExposeSecret;

use super::*;

const SHOP: &str = r#"
[accounts.My-Shop]
provider = "zapster"
token_env = "RITMO_TOKEN__SHOP"
instance = "from-file"
"#;

/// Errors name the file as `FILE`.
fn load(toml: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Config::load(Some(file.path()), &variables)
        .map_err(|error| format!("{error:#}").replace(file.path().to_str().unwrap(), "FILE"))
}

#[track_caller]
fn refused(toml: &str, variables: &[(&str, &str)]) -> String {
    load(toml, variables).err().expect("the config was accepted")
}

#[test]
fn with_no_config_every_listener_is_on_loopback() {
    let config = Config::load(None, &Variables::new()).unwrap();
    for listener in config.listeners() {
        assert_eq!(listener.guard(), Ok("loopback"));
    }
    assert_eq!(config.coordinator_urls().unwrap(), ["http://127.0.0.1:7420"]);
}

#[test]
fn a_fault_in_the_file_names_its_key_and_the_file() {
    for (toml, start) in [
        ("[redis]\nulr = 'x'", "redis.ulr (in FILE): is not a known key; the keys here are url,"),
        ("[workers]", "workers (in FILE): is not a known key"),
        ("[worker]\ncapacity = 1.5", "worker.capacity (in FILE): must be a whole number"),
        ("[worker]\ncapacity = 0", "worker.capacity (in FILE): must be from 1 to"),
        ("[outbox]\nretention = 7", "outbox.retention (in FILE): must be a duration with its unit"),
        ("[outbox]\nretention = '9999y'", "outbox.retention (in FILE): must be from 1s to"),
        ("[proxy]\nlisten = '7421'", "proxy.listen (in FILE): must be an IP address and a port"),
        ("[proxy.tls]\ncert_file = 'a'", "proxy.tls.key_file (in FILE): is missing"),
        ("[telemetry]\nlog = 'debug,'", "telemetry.log (in FILE): must be off, error"),
        ("[telemetry]\nlog = 'ritmo_store='", "telemetry.log (in FILE): must be off, error"),
        ("[telemetry]\nlog = 'verbose'", "telemetry.log (in FILE): must be off, error"),
        (
            "[providers.wappfy]\nlimits = ['3/1s', '9']",
            "providers.wappfy.limits[1] (in FILE): a limit is",
        ),
        (
            "[providers.wappfy]\npacing = 'x'",
            "providers.wappfy.pacing (in FILE): must be one of guarded, strict",
        ),
        ("[providers.wappfy]\nburst = 0", "providers.wappfy.burst (in FILE): must be at least 1"),
        ("[[accounts.shop]]", "accounts.shop (in FILE): must be a table"),
        (&SHOP.replace("zapster", "zap"), "accounts.My-Shop.provider (in FILE): is none of"),
        ("\n[redis", "FILE: TOML parse error at line 2"),
    ] {
        let error = refused(toml, &[]);
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_fault_in_a_variable_names_its_key_and_the_variable() {
    for (name, value, key) in [
        ("RITMO_REDIS__ULR", "x", "redis.ulr"),
        ("RITMO_REDDIS__URL", "x", "reddis"),
        ("RITMO_REDIS__ALLOW_JOB_LOSS", "maybe", "redis.allow_job_loss"),
        ("RITMO_WORKER__CAPACITY", "-1", "worker.capacity"),
        ("RITMO_PROVIDERS__ZAPSTER__LIMITS", "3/1s,x", "providers.zapster.limits[1]"),
        ("RITMO_ACCOUNTS__MY_SHOP__PROVIDER", "zap", "accounts.My-Shop.provider"),
    ] {
        let error = refused(SHOP, &[(name, value)]);
        assert!(error.starts_with(&format!("{key} (from {name}): ")), "{error}");
    }
}

#[test]
fn a_key_that_was_never_set_is_not_blamed_on_the_file() {
    let error = refused(SHOP, &[("RITMO_ACCOUNTS__SHPO__INSTANCE", "i")]);
    assert_eq!(error, "accounts.shpo.provider (beside RITMO_ACCOUNTS__SHPO__INSTANCE): is missing");
    let error = load(SHOP, &[]).unwrap().blame(Invalid::new("proxy.listen", "is in use"));
    assert_eq!(error.to_string(), "proxy.listen: is in use");
}

#[test]
fn no_error_repeats_a_value() {
    for toml in [
        "redis = 'redis://:hunter2@db'",
        "[redis]\nurl = redis://:hunter2@db",
        "[redis]\npassword = \"hunter2",
        "[redis]\nallow_job_loss = 'hunter2'",
        "[auth.keys]\nops = 'hunter2'",
        "[auth.keys.ops]\nroles = ['hunter2']",
        "[accounts.shop]\ntoken = 'hunter2'",
        "[shutdown]\ndeadline = 'hunter2'",
    ] {
        let error = refused(toml, &[]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(!refused("[redis]\npassword = 20240607", &[]).contains("20240607"));
    assert!(!refused("", &[("RITMO_AUTH__KEYS__OPS", "hunter2")]).contains("hunter2"));
}

#[test]
fn digits_from_a_variable_stay_the_same_text() {
    for digits in ["00123", "12345678901234567890123", "1e5", "TRUE", "1,2"] {
        let variables =
            [("RITMO_ACCOUNTS__MY_SHOP__INSTANCE", digits), ("RITMO_CLIENT__API_KEY", digits)];
        let config = load(SHOP, &variables).unwrap();
        assert_eq!(config.accounts["My-Shop"].instance, digits);
        assert_eq!(config.client_key(&[]).unwrap().unwrap().expose_secret(), digits);
    }
}

#[test]
fn variables_give_numbers_flags_and_lists() {
    let variables = [
        ("RITMO_WORKER__CAPACITY", "8"),
        ("RITMO_REDIS__ALLOW_JOB_LOSS", "True"),
        ("RITMO_COORDINATOR__URLS", "http://a:1, http://b:2"),
        ("RITMO_PROVIDERS__ZAPSTER__THROTTLE_STATUSES", "503,420"),
    ];
    let config = load("[worker]\ncapacity = 1\nname = 'kept'", &variables).unwrap();
    assert_eq!((config.worker.capacity, config.worker.name.as_str()), (8, "kept"));
    assert!(config.redis.allow_job_loss);
    assert_eq!(config.coordinator_urls().unwrap(), ["http://a:1", "http://b:2"]);
    assert_eq!(config.providers["zapster"].throttle_statuses, [503, 420]);
}

#[test]
fn names_keep_their_capitals_dashes_and_dots() {
    let variables = [
        ("RITMO_ACCOUNTS__Loja-2__PROVIDER", "wappfy"),
        ("RITMO_ACCOUNTS__Loja-2__INSTANCE", "i"),
        ("RITMO_ACCOUNTS__PLAIN__PROVIDER", "wappfy"),
        ("RITMO_ACCOUNTS__PLAIN__INSTANCE", "i"),
    ];
    let toml = SHOP.to_owned() + &SHOP.replace("My-Shop", "'são.paulo'");
    let names = Vec::from_iter(load(toml, &variables).unwrap().accounts.into_keys());
    assert_eq!(names, ["Loja-2", "My-Shop", "plain", "são.paulo"]);
}

#[test]
fn a_variable_that_could_mean_two_accounts_is_refused() {
    let toml = SHOP.to_owned() + &SHOP.replace("My-Shop", "my_shop");
    let error = refused(&toml, &[("RITMO_ACCOUNTS__MY_SHOP__INSTANCE", "i")]);
    assert!(error.contains("more than one name under accounts"), "{error}");
}

#[test]
fn variables_that_are_not_keys_are_left_alone() {
    let variables = [
        ("RITMO_CONFIG", "ritmo.toml"),
        ("RITMO_PROXY_PORT_7421_TCP", "tcp://10.0.0.1:7421"),
        ("RITMO_COORDINATOR_SERVICE_HOST", "10.0.0.1"),
        ("RITMO_TOKEN__SHOP", "a token"),
        ("RITMO_REDIS__URL", ""),
    ];
    assert!(load(SHOP, &variables).unwrap().redis.url.is_none());
    let renamed = [("RITMO_ACCOUNTS__MY_SHOP__TOKEN_ENV", "RITMO_A__B"), ("RITMO_A__B", "a token")];
    assert!(load(SHOP, &renamed).is_ok());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        assert_eq!(load(bytes, &[]).unwrap().accounts["My-Shop"].instance, "from-file");
    }
}

#[test]
fn a_listener_off_loopback_needs_keys_or_mutual_tls() {
    // Nothing is bound here.
    let open = ["coordinator", "proxy", "api", "telemetry"]
        .map(|part| format!("{part}.listen = '[::]:1'\n"));
    let guards = |more: &str| {
        let config = load(open.concat() + more, &[]).unwrap();
        config.listeners().map(|listener| listener.guard().is_ok())
    };
    assert_eq!(guards(""), [false; 4]);
    assert_eq!(guards("auth.keys.a = { key = 'k', roles = ['admin'] }"), [true; 4]);
    let tls = "[proxy.tls]\ncert_file = 'c'\nkey_file = 'k'\n";
    assert_eq!(guards(tls), [false; 4]);
    assert_eq!(guards(&format!("{tls}client_ca_file = 'ca'")), [false, true, false, false]);
}

#[test]
fn a_key_file_may_have_a_bom_and_a_line_end_but_not_be_blank() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let config = load("auth.keys.a.roles = ['worker']", &[("RITMO_AUTH__KEYS__A__KEY_FILE", path)]);
    let auth = config.unwrap().auth;
    std::fs::write(&file, "\u{feff}secret\r\n").unwrap();
    assert_eq!(auth.read().unwrap().get(&KeyHash::of("secret")).unwrap().name, "a");
    std::fs::write(&file, "\n").unwrap();
    assert_eq!(auth.read().unwrap_err().field, "auth.keys.a.key_file");
}

#[test]
fn a_client_without_a_key_of_its_own_takes_one_with_its_role() {
    let toml = "[auth.keys]\na = { key = 'root', roles = ['admin'] }\nb = { key = 'work', roles = ['worker'] }";
    let config = load(toml, &[]).unwrap();
    let key = |roles| config.client_key(roles).unwrap().map(|key| key.expose_secret().to_owned());
    assert_eq!(key(&[Role::Worker, Role::Admin]).as_deref(), Some("work"));
    assert_eq!(key(&[Role::Permits, Role::Admin]).as_deref(), Some("root"));
    assert_eq!(key(&[Role::Permits]), None);
}

#[test]
fn only_a_proxy_off_loopback_without_tls_is_warned_of() {
    let warned = |proxy: &str| {
        let toml = format!("auth.keys.a = {{ key = 'k', roles = ['admin'] }}\n[proxy]\n{proxy}");
        load(toml, &[]).unwrap().proxy_listener().exposure().is_some()
    };
    assert!(warned("listen = '[::]:1'"));
    assert!(!warned("listen = '[::1]:1'"));
    assert!(!warned("listen = '[::]:1'\ntls = { cert_file = 'c', key_file = 'k' }"));
}

#[test]
fn the_api_does_not_lend_its_certificate_to_everyone_on_the_machine() {
    let entry = |toml: &str| load(toml, &[]).unwrap().api_entry();
    let client = "client = { cert_file = 'c', key_file = 'k' }\n";
    let mutual = "api.tls = { cert_file = 'c', key_file = 'k', client_ca_file = 'ca' }";
    assert_eq!(entry(""), ritmo_api::Entry::Loopback);
    assert_eq!(entry(client), ritmo_api::Entry::Key);
    assert_eq!(entry(&[client, mutual].concat()), ritmo_api::Entry::Certificate);
}

#[test]
fn other_coordinators_are_shown_a_configured_key() {
    let key = |urls: &str, roles: &str| {
        let toml = format!(
            "coordinator.urls = [{urls}]\nauth.keys.a = {{ key = 'listed', roles = [{roles}] }}"
        );
        let key = load(toml, &[]).unwrap().fleet_key(&[Role::Worker, Role::Permits], "own".into());
        key.map(|key| key.expose_secret().to_owned()).map_err(|fault| fault.field)
    };
    let (one, two) = ("'https://a'", "'https://a', 'https://b'");
    assert_eq!(key(two, "'worker', 'permits'"), Ok("listed".into()));
    assert_eq!(key(two, "'worker'"), Err("auth.keys".into()));
    assert_eq!(key(one, "'worker'"), Ok("own".into()));
}
