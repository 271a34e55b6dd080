#[allow(dead_code, non_camel_case_types)]
#[no_implicit_prelude]
mod shadowed {
    use ::relayer_runtime::{DbContext, Message, Tx, consumer};
    use ::relayer_ui_tests::{Audit, OrderPlaced, OrdersDb};

    struct Result;
    struct Box;
    struct Option;
    struct String;
    struct Pipeline;
    struct bool {}
    struct str {}
    mod core {}
    mod diagnostic {}
    mod std {}
    mod relayer_runtime {}

    #[derive(DbContext)]
    struct ShopDb;

    #[derive(Message)]
    #[message(name = "orders.paid", codec = ::relayer_runtime::__expansion::StubCodec)]
    struct Paid(#[message(key)] u32);

    // The expansion has variables of these names.
    fn boundary() -> Audit {
        Audit
    }

    #[consumer(name = "shadowed", context = OrdersDb, middleware(boundary()), timeout = "20s")]
    pub async fn handler(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> ::anyhow::Result<()> {
        tx.send(&order)?;
        ::anyhow::Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_name_in_the_expansion_depends_on_the_users_scope() {
    super::assert_runs::<shadowed::handler>().await;
}
