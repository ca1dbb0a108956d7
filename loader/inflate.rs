//! Decompressing raw DEFLATE (RFC 1951), for the loader, which can link no library.
//!
//! Its only input is what a client has compressed. It uses under 200 KiB of stack, and gives
//! `None` for damaged input.

const WINDOW: usize = 32 << 10;
const LONGEST_CODE: usize = 15;
const END_OF_BLOCK: usize = 256;
/// The order in which a block lists the lengths of the codes for its code lengths.
const LENGTH_ORDER: [u8; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// `next` gives each byte of the input, and `write` takes the output in pieces. It reads up to
/// two bytes past the end, which may be anything.
pub fn inflate(
    next: impl FnMut() -> Option<u8>,
    write: impl FnMut(&[u8]) -> Option<()>,
) -> Option<()> {
    let mut input = Bits { next, held: 0, count: 0 };
    let mut output = Output { write, window: [0; WINDOW], total: 0 };
    let mut literals = Code::new();
    let mut distances = Code::new();
    loop {
        let is_last = input.take(1)? == 1;
        match input.take(2)? {
            0 => stored(&mut input, &mut output)?,
            3 => return None,
            kind => {
                let mut lengths = [0; 320];
                let (first, all) =
                    if kind == 1 { fixed(&mut lengths) } else { listed(&mut input, &mut lengths)? };
                literals.build(lengths.get(..first)?);
                distances.build(lengths.get(first..all)?);
                compressed(&mut input, &mut output, &literals, &distances)?;
            }
        }
        if is_last {
            return (output.write)(&output.window[..output.total % WINDOW]);
        }
    }
}

struct Bits<F> {
    next: F,
    held: usize,
    count: usize,
}

impl<F: FnMut() -> Option<u8>> Bits<F> {
    fn peek(&mut self, count: usize) -> Option<usize> {
        while self.count < count {
            self.held |= usize::from((self.next)()?) << self.count;
            self.count += 8;
        }
        Some(self.held & ((1 << count) - 1))
    }

    fn take(&mut self, count: usize) -> Option<usize> {
        let bits = self.peek(count)?;
        self.held >>= count;
        self.count -= count;
        Some(bits)
    }

    fn symbol(&mut self, code: &Code) -> Option<usize> {
        let entry = usize::from(*code.table.get(self.peek(code.longest)?)?);
        let length = entry & 15;
        self.take(length)?;
        (length > 0).then_some(entry >> 4)
    }
}

struct Output<F> {
    write: F,
    window: [u8; WINDOW],
    total: usize,
}

impl<F: FnMut(&[u8]) -> Option<()>> Output<F> {
    fn push(&mut self, byte: u8) -> Option<()> {
        self.window[self.total % WINDOW] = byte;
        self.total += 1;
        if self.total.is_multiple_of(WINDOW) { (self.write)(&self.window) } else { Some(()) }
    }
}

/// A Huffman code. For each value of the next `longest` bits, a symbol and its length in 4 bits.
struct Code {
    table: [u16; 1 << LONGEST_CODE],
    longest: usize,
}

impl Code {
    #[expect(clippy::large_stack_arrays, reason = "the loader has no heap")]
    fn new() -> Self {
        Self { table: [0; 1 << LONGEST_CODE], longest: 0 }
    }

    /// Codes are given out in order, by length and then by symbol, and are sent in reverse.
    fn build(&mut self, lengths: &[u8]) {
        let longest = lengths.iter().copied().max().unwrap_or(0);
        self.longest = longest.into();
        let table = &mut self.table[..1 << longest];
        table.fill(0);
        let mut code = 0_usize;
        for length in 1..=longest {
            for (symbol, _) in (0_u16..).zip(lengths).filter(|(_, own)| **own == length) {
                let first = code.reverse_bits() >> (usize::BITS - u32::from(length));
                for entry in table.iter_mut().skip(first).step_by(1 << length) {
                    *entry = symbol << 4 | u16::from(length);
                }
                code += 1;
            }
            code <<= 1;
        }
    }
}

fn stored(
    input: &mut Bits<impl FnMut() -> Option<u8>>,
    output: &mut Output<impl FnMut(&[u8]) -> Option<()>>,
) -> Option<()> {
    input.take(input.count % 8)?;
    let length = input.take(16)?;
    if input.take(16)? != length ^ 0xffff {
        return None;
    }
    (0..length).try_for_each(|_| output.push(input.take(8)?.try_into().ok()?))
}

/// The code lengths of a block that lists none. Gives how many are for literals, and of all.
fn fixed(lengths: &mut [u8; 320]) -> (usize, usize) {
    lengths[..288].fill(8);
    lengths[144..256].fill(9);
    lengths[256..280].fill(7);
    lengths[288..].fill(5);
    (288, 320)
}

/// As [`fixed`], for a block that lists them.
fn listed(
    input: &mut Bits<impl FnMut() -> Option<u8>>,
    lengths: &mut [u8; 320],
) -> Option<(usize, usize)> {
    let literals = 257 + input.take(5)?;
    let all = literals + 1 + input.take(5)?;
    let mut own_lengths = [0; LENGTH_ORDER.len()];
    for &symbol in LENGTH_ORDER.get(..4 + input.take(4)?)? {
        own_lengths[usize::from(symbol)] = input.take(3)?.try_into().ok()?;
    }
    let mut code = Code::new();
    code.build(&own_lengths);
    let mut done = 0_usize;
    while done < all {
        let (length, times) = match input.symbol(&code)? {
            16 => (lengths[done.checked_sub(1)?], 3 + input.take(2)?),
            17 => (0, 3 + input.take(3)?),
            18 => (0, 11 + input.take(7)?),
            length => (length.try_into().ok()?, 1),
        };
        lengths.get_mut(done..done + times)?.fill(length);
        done += times;
    }
    Some((literals, all))
}

fn compressed(
    input: &mut Bits<impl FnMut() -> Option<u8>>,
    output: &mut Output<impl FnMut(&[u8]) -> Option<()>>,
    literals: &Code,
    distances: &Code,
) -> Option<()> {
    loop {
        let length = match input.symbol(literals)? {
            byte @ ..END_OF_BLOCK => {
                output.push(byte.try_into().ok()?)?;
                continue;
            }
            END_OF_BLOCK => return Some(()),
            285 => 258,
            symbol => 3 + with_extra_bits(input, symbol - 257, 4)?,
        };
        let symbol = input.symbol(distances)?;
        let distance = 1 + with_extra_bits(input, symbol, 2)?;
        for _ in 0..length {
            output.push(output.window[output.total.checked_sub(distance)? % WINDOW])?;
        }
    }
}

/// A length or a distance. After the first two groups of symbols, each group takes one more bit.
fn with_extra_bits(
    input: &mut Bits<impl FnMut() -> Option<u8>>,
    symbol: usize,
    group: usize,
) -> Option<usize> {
    let Some(extra) = (symbol / group).checked_sub(1) else { return Some(symbol) };
    Some(((group + symbol % group) << extra) + input.take(extra)?)
}
