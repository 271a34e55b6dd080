//! The programs are in `src/bin`. This library only makes doc tests of the manual's code.

macro_rules! manual {
    ($($module:ident $path:literal)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $module {}
        )*

        #[test]
        fn every_page_is_listed() {
            for page in std::fs::read_dir("../docs").unwrap() {
                let path = format!("docs/{}", page.unwrap().file_name().display());
                assert!(!path.ends_with(".md") || [$($path),*].contains(&&*path), "{path}");
            }
        }
    };
}

manual! {
    readme "README.md"
    architecture "docs/architecture.md"
    attribute "docs/attribute.md"
    crash_test "docs/crash-test.md"
    failures "docs/failures.md"
    getting_started "docs/getting-started.md"
    guarantees "docs/guarantees.md"
    map "docs/map.md"
    operations "docs/operations.md"
    ordering "docs/ordering.md"
    performance "docs/performance.md"
    pipelines "docs/pipelines.md"
    running "docs/running.md"
    schema "docs/schema.md"
    sending "docs/sending.md"
    settings "docs/settings.md"
    telemetry "docs/telemetry.md"
    testing "docs/testing.md"
    transports "docs/transports.md"
    wire_format "docs/wire-format.md"
}
