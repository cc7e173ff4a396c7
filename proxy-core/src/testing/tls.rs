//! Builds ClientHellos piece by piece, also ones that no TLS library would send.

/// An ordinary ClientHello for `name`, in one record.
pub(crate) fn client_hello(name: &str) -> Vec<u8> {
    records(&message(&[names(&[name.as_bytes()])]), 16_384)
}

/// The server name extension.
pub(crate) fn names(names: &[&[u8]]) -> Vec<u8> {
    let entries: Vec<_> = names.iter().map(|name| [vec![0], sized(2, name)].concat()).collect();
    [vec![0, 0], sized(2, &sized(2, &entries.concat()))].concat()
}

/// The padding extension.
pub(crate) fn padding(size: usize) -> Vec<u8> {
    [vec![0, 21], sized(2, &vec![0; size])].concat()
}

/// A ClientHello with these extensions.
pub(crate) fn message(extensions: &[Vec<u8>]) -> Vec<u8> {
    let fields = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0]].concat();
    [vec![1], sized(3, &[fields, sized(2, &extensions.concat())].concat())].concat()
}

/// `message` in records of `size` bytes.
pub(crate) fn records(message: &[u8], size: usize) -> Vec<u8> {
    message.chunks(size).flat_map(|part| [vec![22, 3, 1], sized(2, part)].concat()).collect()
}

/// `body` after its length in `width` bytes.
fn sized(width: usize, body: &[u8]) -> Vec<u8> {
    [&body.len().to_be_bytes()[8 - width..], body].concat()
}
