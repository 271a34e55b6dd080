use relayer_runtime::map::Map;
use relayer_runtime::prelude::*;
use relayer_ui_tests::*;

#[test]
fn the_catalogue_holds_a_consumer_that_nothing_names() {
    #[consumer(name = "never.registered", context = ReportsDb)]
    async fn r#type(_: OrderPlaced) -> Result<()> {
        Ok(())
    }

    assert!(Map::new().all_consumers().mermaid().contains("never.registered<br>ReportsDb"));
}
