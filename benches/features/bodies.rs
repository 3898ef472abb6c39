//! Bodies of unknown type, to JSON text.

use std::time::{Duration, Instant};

use msmq::{Body, BodyType, formatters};

pub fn to_json(body: Body) -> Duration {
    let start = Instant::now();
    let json = serde_json::to_vec(&formatters::inspect(&body).unwrap()).unwrap();
    let time = start.elapsed();
    assert!(json.len() > body.bytes().len() / 4);
    time
}

/// A call with a list of `items` objects, in binary XML (MC-NMF 2.2.3, MC-NBFX 2.2).
pub fn wcf(items: usize) -> Body {
    let mut bytes = b"\0\x01\0\x01\x04\x02\x16net.msmq://h/private/q\x03\x07".to_vec();
    bytes.extend(b"\x56\x02\x0B\x01s\x04\x56\x0E\x40\x05Place\x40\x05lines");
    for number in 0..items as u32 {
        bytes.extend(b"\x40\x04Line\x40\x03Sku\x99\x0Fa-long-sku-1234\x40\x08Quantity\x8D");
        bytes.extend(number.to_le_bytes().into_iter().chain([1]));
    }
    bytes.extend([1; 4]);
    Body::new(bytes, BodyType::BYTES)
}

/// The tests' DataSet, with `rows` more rows.
pub fn dataset(rows: usize) -> Body {
    let row = |n| {
        format!(
            r#"<Lines diffgr:id="Lines{n}" msdata:rowOrder="{n}"><Number>{n}</Number><Sku>SKU-{n}</Sku></Lines>"#
        )
    };
    let rows: String = (2..rows + 2).map(row).collect();
    let xml = include_str!("../../tests/formatters/fixtures/dataset.xml");
    xml.replace("</Shop>", &(rows + "</Shop>")).into()
}
