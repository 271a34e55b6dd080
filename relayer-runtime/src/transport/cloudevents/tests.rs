use fastrand::Rng;

use super::*;

const BINDINGS: [Binding; 3] = [Binding::Nats, Binding::Amqp, Binding::Kafka];
const STRUCTURED: (&str, &str) = ("Content-Type", " Application/CloudEvents+JSON; charset=utf-8");

fn read(headers: &[(&str, &str)], body: &str) -> Envelope {
    let native = Native { id: Some("native"), message_type: Some("by.subject"), key: None };
    Binding::Nats.read(headers.iter().copied(), body.to_owned().into(), native)
}

fn awkward_text(rng: &mut Rng) -> String {
    let pieces = ["a", "Z", " ", "%", "%41", "\"", "\\", "é", "🦀", "\r\n", ":", "\t"];
    (0..rng.usize(0..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn what_is_written_is_read_back_in_any_letter_case() {
    let mut rng = Rng::with_seed(1);
    for binding in BINDINGS.repeat(500) {
        let mut sent = Envelope::new("orders.placed", awkward_text(&mut rng))
            .with_id(awkward_text(&mut rng))
            .with_header("content-type", "text/plain; charset=utf-8")
            .with_header("ce-source", awkward_text(&mut rng))
            .with_header("ce-subject", awkward_text(&mut rng))
            .with_header("tenant", awkward_text(&mut rng));
        sent.key = rng.bool().then(|| awkward_text(&mut rng));
        let headers = binding.write(&sent).map(|(name, value)| {
            (if rng.bool() { name.to_uppercase() } else { name.into_owned() }, value.into_owned())
        });
        assert_eq!(binding.read(headers, sent.body.clone(), Native::default()), sent);
    }
}

#[test]
fn each_binding_has_its_own_spelling() {
    let envelope = Envelope::new("a.b", "").with_id("1").with_key("é 1%").with_header("ce-id", "forged");
    let lines = |binding: Binding| binding.write(&envelope).map(|(n, v)| format!("{n}={v};")).collect::<String>();
    let nats = "ce-specversion=1.0;ce-id=1;ce-type=a.b;ce-source=urn:relayer;ce-partitionkey=%C3%A9%201%25;";
    assert_eq!(lines(Binding::Nats), nats);
    let plain = nats.replace("%C3%A9%201%25", "é 1%");
    assert_eq!(lines(Binding::Kafka), plain.replace("ce-", "ce_"));
    assert_eq!(lines(Binding::Amqp), plain.replace("ce-", "cloudEvents_"));
}

#[test]
fn the_broker_fills_only_what_the_headers_leave_open() {
    let bare = read(&[], r#"{"type": "no event"}"#);
    assert_eq!((bare.id.as_deref(), &*bare.message_type), (Some("native"), "by.subject"));
    assert_eq!(bare.body, r#"{"type": "no event"}"#);
    let event = read(&[("cloudEvents:id", "\"a b\""), ("CE_Type", " a.b ")], "");
    assert_eq!((event.id.as_deref(), &*event.message_type), (Some("a b"), "a.b"));
}

#[test]
fn a_structured_event_is_unwrapped_with_or_without_its_content_type() {
    let json = "\u{feff}{\"specversion\": \"1.0\", \"ID\": \"1\", \"type\": \"a.b\", \"partitionkey\": 7, \
                \"subject\": null, \"traceparent\": \"00-1\", \"data\": {\"n\": 1.000000000000000000001}}\r\n";
    let expected = Envelope::new("a.b", r#"{"n": 1.000000000000000000001}"#).with_id("1").with_key("7");
    assert_eq!(read(&[STRUCTURED], json), expected.clone().with_header("traceparent", "00-1"));
    assert_eq!(read(&[("content-type", "application/json")], json).body, expected.body);
    assert_eq!(read(&[], json), expected.with_header("traceparent", "00-1"));
    assert_eq!(read(&[("ce-id", "2")], json).body, json, "in binary mode, an event can be the data");
}

#[test]
fn structured_data_may_be_json_text_or_base64() {
    let body = |rest: &str| read(&[STRUCTURED], &format!(r#"{{"specversion": "1.0", "type": "a"{rest}}}"#)).body;
    assert_eq!(body(r#", "data": "x""#), r#""x""#);
    assert_eq!(body(r#", "data": "x", "datacontenttype": "text/plain""#), "x");
    assert_eq!(body(r#", "data": null, "data_base64": "AP8""#), [0, 255][..]);
    assert_eq!(body(r#", "data": null, "data_base64": null"#), "null");
    assert_eq!(body(""), "");
}

#[test]
fn a_broken_structured_event_keeps_its_bytes_and_has_no_id() {
    let deep = "[".repeat(100_000);
    for json in ["{", "[]", "{}", r#"{"specversion": "1.0", "type": "a", "id": "1", "data_base64": "!"}"#, &deep] {
        let envelope = read(&[STRUCTURED], json);
        assert_eq!((envelope.id, envelope.body), (None, json.to_owned().into()));
    }
}

#[test]
fn mangled_input_never_panics_and_never_grows() {
    let json = br#"{"specversion":"1.0","id":"\u00e9","type":"a","data":{"a":[1]},"data_base64":"AP8=","x":"%ff"}"#;
    let names = ["ce-id", "CE_TYPE", "cloudEvents:", "ce-", "", "é", "ce-datacontenttype", "content-type", "\0"];
    let mut rng = Rng::with_seed(2);
    let mangle = |rng: &mut Rng, bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        for _ in 0..rng.usize(0..3) {
            let at = rng.usize(..bytes.len());
            bytes.splice(at..=at, rng.bool().then(|| rng.u8(..)));
        }
        bytes
    };
    for binding in BINDINGS.repeat(5000) {
        let values: [&[u8]; 3] = [b"application/cloudevents+json", b"\"%ff%0\\\"", b"%00%e9"];
        let mut headers = Vec::new();
        for _ in 0..rng.usize(0..4) {
            let value = values[rng.usize(..values.len())];
            headers.push((names[rng.usize(..names.len())], mangle(&mut rng, value)));
        }
        let body = Bytes::from(mangle(&mut rng, json));
        let envelope = binding.read(headers, body.clone(), Native::default());
        assert!(envelope.body == body || envelope.body.len() < body.len());
    }
}
