//! Runs each example as a user would.

use std::process::Command;

use relayer_servers::Postgres;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn example(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_remove("DATABASE_URL");
    command
}

#[track_caller]
fn assert_in_order(output: &str, parts: &[&str]) {
    parts.iter().fold(output, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("{part} in {output}")).1);
}

const FIGURES: &[&str] = &["deliveries", "1200", "duplicates", "200", "retries", "125", "1000", "1000", "exactly once"];

#[test]
fn the_demo_uses_a_given_database_and_leaves_nothing_in_it() {
    let server = Postgres::start().unwrap();
    assert_in_order(&output(example(env!("CARGO_BIN_EXE_demo")).env("DATABASE_URL", server.url())), FIGURES);
    let schemas = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let pool = sqlx::PgPool::connect(&server.url()).await.unwrap();
        sqlx::query("select from pg_namespace where nspname like 'relayer%'").fetch_all(&pool).await.unwrap()
    });
    assert!(schemas.is_empty());
}

#[test]
#[cfg(feature = "nats")]
fn the_demo_gives_the_same_figures_on_nats() {
    assert_in_order(&output(example(env!("CARGO_BIN_EXE_demo")).arg("nats")), FIGURES);
}

#[test]
#[cfg(feature = "rabbitmq")]
fn the_demo_gives_the_same_figures_on_rabbitmq() {
    assert_in_order(&output(example(env!("CARGO_BIN_EXE_demo")).arg("rabbitmq")), FIGURES);
}

#[test]
fn the_short_examples_show_what_they_say() {
    let run = |program| output(&mut example(program));
    assert_in_order(&run(env!("CARGO_BIN_EXE_middleware")), &["north: billing", "north: audited", "north: disposed"]);
    assert_in_order(&run(env!("CARGO_BIN_EXE_testing")), &["safe to redeliver"]);
    assert_in_order(&run(env!("CARGO_BIN_EXE_by_hand")), &["billing 4200 cents\nacknowledge 1\nacknowledge 2\nmove 3"]);
    let booked = run(env!("CARGO_BIN_EXE_ordered_and_scheduled"));
    assert_in_order(&booked, &["cancelled: true", "savings: deposit", "savings: withdrawal", "savings: interest"]);
    assert!(!booked.contains("current: late fee"));
}

#[test]
#[cfg(feature = "web")]
fn the_web_service_takes_an_order_and_shows_health_and_metrics() {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpStream;
    use std::process::Stdio;
    use std::time::{Duration, Instant};

    struct Killed(std::process::Child);
    impl Drop for Killed {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let mut command = example(env!("CARGO_BIN_EXE_web_service"));
    let mut service = Killed(command.env("PORT", "0").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(service.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap().replace("listening on ", "");
    let request = |line: &str, body: &str| {
        let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        write!(stream, "{line} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    };
    assert_in_order(&request("POST /orders", r#"{"cents": 4200}"#), &["200 OK"]);
    assert_in_order(&lines.next().unwrap(), &["billed 4200 cents"]);
    assert_in_order(&request("GET /health", ""), &["200 OK", r#""ready":true"#]);
    let deadline = Instant::now() + Duration::from_secs(60);
    while !request("GET /metrics", "").contains("messaging_process_duration_seconds_count") {
        assert!(Instant::now() < deadline, "the attempt was never counted");
    }
}

/// This binary has no `#[consumer]`.
#[tokio::test]
async fn all_consumers_refuses_an_empty_catalogue() {
    let error = relayer_runtime::Relayer::builder().all_consumers().build().await.unwrap_err();
    assert_in_order(&error.to_string(), &["found no `#[consumer]`", "use that_crate as _;"]);
}
