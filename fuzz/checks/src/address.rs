//! Addresses as people type them and as peers send them.

use msmq_proto::{Address, AddressKind, Computer, MessageId};

use crate::{Target, in_repository, printable};

/// Text, read as every kind of address.
pub const ADDRESS: Target = Target { name: "address", check, seeds, memory: 1 << 20 };

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for parsed in [text.parse(), Address::parse_on(&text, &Computer::new("home"))] {
        match parsed {
            Ok(address) => is_canonical(&address),
            Err(error) => printable(&error),
        }
    }
    is_canonical(&Address::from_wire_name(&text));
    if let Ok(id) = text.parse::<MessageId>() {
        assert_eq!(id.to_string().parse().ok(), Some(id));
    }
}

/// Checks that an address comes back the same from its text, and from its form in RPC.
pub(crate) fn is_canonical(address: &Address) {
    if matches!(address.kind(), AddressKind::Foreign(_)) {
        return;
    }
    let text = address.to_string();
    let again: Address = text.parse().unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!((&again, again.to_string()), (address, text));
    if let ([_], Ok(format)) = (address.elements(), address.to_queue_format()) {
        assert_eq!(format.to_address().as_ref(), Some(address));
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let table = std::fs::read_to_string(in_repository("tests/mqqb/addresses.tsv")).unwrap();
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    let id = MessageId::from_bytes([7; 20]).to_string();
    let others = [r"TCP:192.0.2.1\private$\q", "orders", &id];
    rows.filter_map(|row| row.split('\t').next()).chain(others).map(Vec::from).collect()
}
