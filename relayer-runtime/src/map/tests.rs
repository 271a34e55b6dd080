use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Map;
use crate::prelude::*;

#[derive(Serialize, Deserialize, Message)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[message(name = "orders.placed", alias = "orders.created", crate = crate)]
struct OrderPlaced {
    #[message(key)]
    id: u32,
    lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "Größe / ~line"))]
struct Line {
    parts: Vec<Line>,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "invoices.issued", crate = crate)]
struct InvoiceIssued;

#[derive(DbContext)]
#[context(outbox, crate = crate)]
struct OrdersDb;

fn taking<M: Message>(name: &str) -> crate::PipelineBuilder {
    Pipeline::builder(name).handler(async |_: M| anyhow::Ok(())).boundary(Boundary::of::<OrdersDb>())
}

fn billing() -> crate::PipelineBuilder {
    taking::<OrderPlaced>("orders.billing").order(Order::ByKey).source("legacy.orders").sends::<InvoiceIssued>()
}

fn shop() -> Map {
    Relayer::builder().pipeline(billing()).pipeline(taking::<InvoiceIssued>("mail")).map().sends::<OrderPlaced>()
}

const AWKWARD: [&str; 8] = ["a b", "a_b", "a/b", "a_b-2", "", "x-end", "\"]\nclick c1 <b>*x*</b> %%", "{id}.#"];

fn awkward() -> Map {
    AWKWARD.iter().fold(Map::new(), |map, name| map.pipeline(taking::<OrderPlaced>(name).source(*name)))
}

fn assert_references_resolve(value: &Value, document: &Value) {
    if let Some(reference) = value["$ref"].as_str() {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let children = value.as_object().into_iter().flat_map(|object| object.values());
    children.chain(value.as_array().into_iter().flatten()).for_each(|child| assert_references_resolve(child, document));
}

#[test]
fn the_diagram_shows_who_sends_and_takes_each_message() {
    let expected = r#"flowchart LR
    m1(["invoices.issued"])
    m2(["orders.placed"])
    s1[/"legacy.orders"/]
    s1 -.-> m2
    app{{"app"}}
    app --> m2
    c1["mail<br>OrdersDb"]
    m1 --> c1
    c2["orders.billing<br>OrdersDb"]
    m2 -->|ordered| c2
    c2 --> m1
"#;
    assert_eq!(shop().mermaid(), expected);
}

#[test]
fn the_document_has_an_operation_for_each_thing_received_or_sent() {
    let document = shop().asyncapi("Shop", "1.2.0");
    let mut operations: Vec<_> = document["operations"].as_object().unwrap().keys().collect();
    operations.sort();
    let expected = [
        "app.sends.orders.placed",
        "mail.receives.invoices.issued",
        "orders.billing.receives.orders.placed",
        "orders.billing.receives.source.legacy.orders",
        "orders.billing.sends.invoices.issued",
    ];
    assert_eq!(operations, expected);
    let receive = &document["operations"][expected[2]];
    assert_eq!(receive["action"], "receive");
    assert_eq!(receive["channel"]["$ref"], "#/channels/orders.placed");
    let settings = json!({ "consumer": "orders.billing", "context": "OrdersDb", "inbox": true, "ordered": true });
    assert_eq!(receive["x-relayer"], settings);
    let message = &document["components"]["messages"]["orders.placed"];
    assert_eq!(message["x-relayer"], json!({ "aliases": ["orders.created"], "keyed": true }));
    assert_references_resolve(&document, &document);
}

#[test]
fn order_and_repetition_change_nothing() {
    let other = Map::new().sends::<OrderPlaced>().pipeline(taking::<InvoiceIssued>("mail"));
    let other = other.pipeline(billing()).pipeline(billing());
    assert_eq!((other.mermaid(), other.asyncapi("a", "1")), (shop().mermaid(), shop().asyncapi("a", "1")));
}

#[test]
fn any_name_stays_text_in_the_diagram() {
    let chart = awkward().mermaid();
    assert_eq!(chart.lines().count(), 2 + 4 * AWKWARD.len());
    assert!(chart.contains("#34;#93;#10;click#32;c1#32;#60;b#62;#42;x#42;#60;#47;b#62;#32;#37;#37;"), "{chart}");
    assert!(!chart.contains("\"\""), "{chart}");
}

#[test]
fn any_name_stays_text_in_the_document_and_no_two_share_a_key() {
    let document = awkward().asyncapi("Shop", "1");
    let (channels, operations) =
        (document["channels"].as_object().unwrap(), document["operations"].as_object().unwrap());
    assert_eq!((channels.len(), operations.len()), (1 + AWKWARD.len(), 2 * AWKWARD.len()));
    for key in channels.keys().chain(operations.keys()) {
        assert!(key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) && !key.starts_with("x-"), "{key}");
    }
    for name in AWKWARD {
        assert!(operations.values().any(|operation| operation["x-relayer"]["consumer"] == name), "{name}");
    }
    assert!(channels.values().any(|channel| channel["title"] == "{id}.#" && channel["address"].is_null()));
    assert_references_resolve(&document, &document);
}

#[cfg(feature = "schemars")]
#[test]
fn a_message_has_a_schema_if_its_type_implements_json_schema() {
    let components = &shop().asyncapi("Shop", "1")["components"];
    assert_eq!(components["messages"]["orders.placed"]["payload"]["$ref"], "#/components/schemas/OrderPlaced");
    assert_eq!(components["schemas"]["OrderPlaced"]["required"], json!(["id", "lines"]));
    let line = &components["schemas"]["Gr__e____line"];
    assert_eq!(line["properties"]["parts"]["items"]["$ref"], "#/components/schemas/Gr__e____line");
    assert!(components["messages"]["invoices.issued"].get("payload").is_none());
}
