//! Bodies to typed structs, against .NET's deserializers making typed objects of the same bytes.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/formatters/contoso.rs"]
mod contoso;

use std::env;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use msmq_formatters::{Body, BodyType, decode};
use serde::de::DeserializeOwned;

use self::contoso::{Order, OrderBatch};
use crate::{Outcome, compare};

struct Formatter {
    name: &'static str,
    body_type: BodyType,
    /// The version of .NET that is fastest at it.
    dotnet: u32,
}

const BINARY: Formatter = Formatter { name: "binary", body_type: BodyType::BINARY, dotnet: 8 };
const XML: Formatter = Formatter { name: "xml", body_type: BodyType::NONE, dotnet: 10 };

pub fn binary_1k() -> Outcome {
    BINARY.one_order()
}

pub fn binary_1m() -> Outcome {
    BINARY.many_orders(2630)
}

pub fn xml_1k() -> Outcome {
    XML.one_order()
}

pub fn xml_1m() -> Outcome {
    XML.many_orders(915)
}

impl Formatter {
    fn one_order(&self) -> Outcome {
        self.measure("order-1k", "Order", |order: Order| order.lines.len() == 5)
    }

    fn many_orders(&self, count: usize) -> Outcome {
        self.measure("orders-1m", "OrderBatch", |batch: OrderBatch| batch.orders.len() == count)
    }

    fn measure<T: DeserializeOwned>(
        &self,
        vector: &str,
        class: &str,
        is_whole: impl Fn(T) -> bool,
    ) -> Outcome {
        let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
        let shared = env::var_os("MSMQ_SHARED").map_or_else(beside, PathBuf::from);
        let file = shared.join(format!("vectors/bodies/{}/{vector}.bin", self.name));
        let bytes =
            std::fs::read(&file).map_err(|_| "needs the shared vectors: set MSMQ_SHARED")?;
        let body = Body::new(bytes, self.body_type);

        let mut peer = Command::new("sh");
        peer.arg(shared.join("peers/formatters/run.sh")).arg(self.runtime()?);
        peer.args(["time", self.name]).arg(file).arg(format!("Contoso.Orders.{class}"));
        Ok(compare(
            || best_rate(|| assert!(is_whole(black_box(decode(black_box(&body)).unwrap())))),
            || {
                let output = peer.output().unwrap();
                let line: serde_json::Value =
                    serde_json::from_slice(&output.stdout).unwrap_or_default();
                1e9 / line["ns_per_decode"].as_f64().unwrap_or_else(|| panic!("{output:?}"))
            },
        ))
    }

    fn runtime(&self) -> Result<PathBuf, String> {
        let path = |variable: &str| env::var_os(variable).map(PathBuf::from);
        let cache = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let cached = cache
            .map(|cache| cache.join(format!("msmq-peers/dotnet{}/lib/dotnet/dotnet", self.dotnet)));
        let has_compiler = Command::new("mcs").arg("--version").output().is_ok();
        path(&format!("MSMQ_DOTNET{}", self.dotnet))
            .or(cached)
            .filter(|runtime| has_compiler && runtime.exists())
            .ok_or_else(|| {
                format!("needs Mono and .NET {}: source .ci/peers/dotnet.sh", self.dotnet)
            })
    }
}

/// The best of 15 rounds of 100 ms, which is how the peer times itself.
fn best_rate(mut decode: impl FnMut()) -> f64 {
    let round = |_| {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(100) {
            (0..10).for_each(|_| decode());
            calls += 10;
        }
        f64::from(calls) / start.elapsed().as_secs_f64()
    };
    (0..15).map(round).fold(0.0, f64::max)
}
