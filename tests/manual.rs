//! The samples in the README and the manual, as documentation tests.

macro_rules! pages {
    ($($(#[$condition:meta])? $name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            $(#[$condition])?
            #[doc = include_str!($path)]
            mod $name {}
        )*

        #[test]
        fn every_page_with_a_sample_is_listed() {
            let docs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
            for page in docs.map(Result::unwrap) {
                let has_sample = std::fs::read_to_string(page.path()).unwrap().contains("```rust");
                let path = format!("../docs/{}", page.file_name().display());
                assert_eq!([$($path),*].contains(&&*path), has_sample, "{path}");
            }
        }
    };
}

pages! {
    readme: "../README.md",
    bodies: "../docs/bodies.md",
    connecting: "../docs/connecting.md",
    #[cfg(feature = "directory")]
    domain: "../docs/domain.md",
    inbox: "../docs/inbox.md",
    listeners: "../docs/listeners.md",
    receiving: "../docs/receiving.md",
    sending: "../docs/sending.md",
    store: "../docs/store.md",
    testing: "../docs/testing.md",
    triggers: "../docs/triggers.md",
}
