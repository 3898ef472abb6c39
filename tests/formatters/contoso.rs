//! The .NET peer's `Contoso.Orders` classes, as a user would declare them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, Zoned, civil};
use msmq_formatters::binary::{Class, Encoder};
use msmq_formatters::{DateTime, xml};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! classes {
    ($($name:ident $(<$t:ident>)? { $($(#[$mark:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        pub struct $name $(<$t>)? { $($(#[$mark])* pub $field: $type),* }
    )*};
}

classes! {
    Address { street: String, city: String, country: String }
    OrderLine { sku: String, quantity: i32, unit_price: Decimal }
    Order {
        id: Uuid, number: i32, customer: String, placed: Timestamp, status: OrderStatus,
        ship_to: Address, lines: Vec<OrderLine>,
    }
    OrderBatch { orders: Vec<Order> }
    Primitives {
        bool: bool, u8: u8, i8: i8, i16: i16, u16: u16, i32: i32, u32: u32, i64: i64, u64: u64,
        f32: f32, f64: f64, dec: Decimal, char: char,
    }
    Strings {
        plain: Option<String>, empty: Option<String>, null: Option<String>, accents: Option<String>,
        astral: Option<String>, markup: Option<String>, padded: Option<String>, lines: Option<String>,
    }
    Dates {
        utc: Timestamp, local: DateTime, unspecified: civil::DateTime, min: DateTime,
        max: civil::DateTime,
    }
    Timing { timeout: Option<SignedDuration>, at: Option<Zoned> }
    Enums { status: OrderStatus, priority: Priority }
    Nullables {
        count: Option<i32>, no_count: Option<i32>, price: Option<Decimal>, due: Option<civil::DateTime>,
        no_due: Option<civil::DateTime>, key: Option<Uuid>, status: Option<OrderStatus>, flag: Option<bool>,
    }
    Arrays {
        blob: Vec<u8>, ints: Box<[i32]>, empty: Box<[i32]>, null: Option<Box<[i32]>>,
        names: Box<[Option<String>]>, jagged: Box<[Option<Box<[i32]>>]>, prices: Vec<Decimal>,
    }
    Maps { headers: BTreeMap<String, Option<String>>, by_position: BTreeMap<i32, Option<OrderLine>> }
    Money { amount: Decimal, currency: Option<String> }
    Quote { net: Money, discount: Option<Money>, options: Box<[Money]> }
    KeyAccount {
        #[serde(rename = "Entity+<Id>k__BackingField")] id: i64,
        #[serde(rename = "Customer+<Name>k__BackingField")] name: String,
        credit_limit: Decimal,
    }
    Envelope<T> { kind: String, payload: T }
    Ping {}
    Settlement { first: Payment, all: Vec<Option<Payment>>, tag: Tag }
    Invoice {
        #[serde(rename = "@number")] number: i32,
        #[serde(rename = "@memo")] memo: String,
        #[serde(rename = "issued")] issued: civil::Date,
        #[serde(rename = "note")] note: Option<String>,
        #[serde(rename = "amount*", default)] amounts: Vec<Amount>,
        #[serde(rename = "tags/tag")] tags: Vec<String>,
        #[serde(rename = "digest", with = "xml::hex")] digest: Vec<u8>,
    }
    Amount { #[serde(rename = "@currency")] currency: String, #[serde(rename = "#text")] value: Decimal }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum OrderStatus {
    New,
    Paid,
    Shipped,
    #[serde(alias = "99")]
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Priority {
    #[serde(alias = "1")]
    Low,
    #[serde(alias = "200")]
    High,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub enum Payment {
    Card { amount: Decimal, last4: Option<String> },
    Transfer { amount: Decimal, reference: String },
}

/// A member of type `object`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]

pub enum Tag {
    Long(i64),
    Guid(Uuid),
    String(String),
}

pub fn encoder() -> Encoder {
    let class = |name: &str| Class::new(format!("Contoso.Orders.{name}"));
    let encoder =
        Encoder::new("Contoso.Orders, Version=1.0.0.0, Culture=neutral, PublicKeyToken=null")
            .namespace("Contoso.Orders")
            .class("OrderStatus", class("OrderStatus").variant("Cancelled", 99))
            .class("Priority", class("Priority").variant("Low", 1u8).variant("High", 200u8));
    let with_properties = ["Address", "OrderLine", "Order", "OrderBatch", "KeyAccount"];
    with_properties
        .into_iter()
        .fold(encoder, |all, name| all.class(name, class(name).auto_properties(true)))
}
