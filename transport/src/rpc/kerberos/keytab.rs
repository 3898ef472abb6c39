//! Keytab files of version 5.2, as `ktpass`, `ktutil` and `samba-tool` write them.

use std::path::Path;

use bytes::Buf;
use msmq_proto::rpc::AuthError;

const AES_256: u16 = 18;

pub async fn load(path: &Path, user: &str, realm: &str) -> Result<Vec<u8>, AuthError> {
    let refuse = |problem| AuthError::Keytab { path: path.into(), problem };
    let file =
        tokio::fs::read(path).await.map_err(|error| refuse(format!("cannot be read: {error}")))?;
    newest_key(&file, user, realm).map(<[u8]>::to_vec).map_err(refuse)
}

pub fn newest_key<'a>(file: &'a [u8], user: &str, realm: &str) -> Result<&'a [u8], String> {
    let principal = format!("{user}@{realm}");
    let entries = entries(file).ok_or("is damaged or is no keytab; export it again")?;
    (entries.into_iter())
        .filter(|entry| entry.key_type == AES_256)
        .filter(|entry| entry.principal.eq_ignore_ascii_case(principal.as_bytes()))
        .max_by_key(|entry| entry.version)
        .map(|entry| entry.key)
        .ok_or_else(|| format!("has no AES-256 key for {principal}; `klist -ke` lists what it has"))
}

struct Entry<'a> {
    principal: Vec<u8>,
    version: u32,
    key_type: u16,
    key: &'a [u8],
}

fn entries(file: &[u8]) -> Option<Vec<Entry<'_>>> {
    let (mut rest, mut entries) = (file.strip_prefix(&[5, 2])?, Vec::new());
    // A negative size marks a deleted entry, and zero the end.
    while let Some(size) = rest.try_get_i32().ok().filter(|&size| size != 0) {
        let record = rest.split_off(..size.unsigned_abs() as usize)?;
        if size > 0 {
            entries.push(entry(record)?);
        }
    }
    Some(entries)
}

fn entry(mut record: &[u8]) -> Option<Entry<'_>> {
    let (count, realm) = (record.try_get_u16().ok()?, counted(&mut record)?);
    let components = (0..count).map(|_| counted(&mut record)).collect::<Option<Vec<_>>>()?;
    let principal = [&components.join(&b'/')[..], realm].join(&b'@');
    let _name_type_and_time = record.try_get_u64().ok()?;
    let (low_version, key_type) = (record.try_get_u8().ok()?, record.try_get_u16().ok()?);
    let key = counted(&mut record)?;
    let version = record.try_get_u32().ok().filter(|&full| full != 0).unwrap_or(low_version.into());
    Some(Entry { principal, version, key_type, key })
}

fn counted<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = input.try_get_u16().ok()?;
    input.split_off(..usize::from(len))
}
