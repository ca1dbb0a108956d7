//! The command of a short-lived pod, which lets that pod borrow any image that its node has.
//!
//! It is small enough for a `ConfigMap`, and needs no library. `build.rs` builds it into the probe.
//!
//! - With no argument it is the container's main process. That ends soon after the probe does, or
//!   when no probe has come for a while. Its end kills the probe, so when the pod is deleted it
//!   tells the probe to stop, and waits while that cleans up.
//! - `loader FILE... -- PROGRAM ARG...` stores each file from standard input, and then becomes the
//!   program, with no environment. A file is compressed with DEFLATE, and follows its compressed
//!   length in eight little-endian bytes. An empty line is printed for each 32 KiB that arrive.

#![no_std]
#![no_main]
#![expect(clippy::large_stack_arrays, reason = "there is no heap")]

mod inflate;

use core::arch::{asm, naked_asm};

/// The probe writes its pid to this pipe and holds it open, and the main process waits for it to close.
const PIPE: *const u8 = c"running".as_ptr().cast();
const SECONDS_FOR_A_PROBE: usize = 60;
/// For the probe's answer to reach the client.
const SECONDS_AFTER_IT: usize = 2;

const AT_FDCWD: usize = (-100_isize).cast_unsigned();
const O_WRONLY: usize = 0o1;
const O_RDWR: usize = 0o2;
const O_CREAT_EXCL: usize = 0o300;
const S_IFIFO: usize = 0o10_000;
const SIG_BLOCK: usize = 0;
const SIGTERM: usize = 15;
const POLLIN: u16 = 1;

/// The kernel's `struct pollfd`.
#[repr(C)]
struct PollFd {
    file: u32,
    wanted: u16,
    happened: u16,
}

#[cfg(target_arch = "x86_64")]
mod call {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const CLOSE: usize = 3;
    pub const SIGPROCMASK: usize = 14;
    pub const NANOSLEEP: usize = 35;
    pub const SETITIMER: usize = 38;
    pub const GETPID: usize = 39;
    pub const EXECVE: usize = 59;
    pub const KILL: usize = 62;
    pub const EXIT_GROUP: usize = 231;
    pub const OPENAT: usize = 257;
    pub const MKNODAT: usize = 259;
    pub const PPOLL: usize = 271;
    pub const SIGNALFD: usize = 289;
}

#[cfg(target_arch = "aarch64")]
mod call {
    pub const MKNODAT: usize = 33;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ: usize = 63;
    pub const WRITE: usize = 64;
    pub const PPOLL: usize = 73;
    pub const SIGNALFD: usize = 74;
    pub const EXIT_GROUP: usize = 94;
    pub const NANOSLEEP: usize = 101;
    pub const SETITIMER: usize = 103;
    pub const KILL: usize = 129;
    pub const SIGPROCMASK: usize = 135;
    pub const GETPID: usize = 172;
    pub const EXECVE: usize = 221;
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdi, rsp", "call {}", sym start);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x0, sp", "bl {}", sym start);
}

/// None for an error.
///
/// # Safety
///
/// Each pointer among the arguments must be valid for what that call does with it.
unsafe fn system(number: usize, [a, b, c, d]: [usize; 4]) -> Option<usize> {
    let result: isize;
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, out("rcx") _, out("r11") _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, options(nostack));
    }
    result.try_into().ok()
}

/// The kernel has put the number of arguments on the stack, and then a pointer to each.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: the arguments are C strings, and a null pointer follows the last.
    unsafe {
        // Whichever process comes first makes it.
        system(call::MKNODAT, [AT_FDCWD, PIPE as usize, S_IFIFO | 0o600, 0]);
        let ended = if *stack < 2 { wait() } else { load(stack.add(2).cast()) };
        exit(usize::from(ended.is_none()))
    }
}

fn wait() -> Option<()> {
    // SAFETY: each pointer is to a local of the size that the call expects.
    unsafe {
        let mut timer = [0, 0, SECONDS_FOR_A_PROBE, 0];
        system(call::SETITIMER, [0, (&raw const timer) as usize, 0, 0])?;
        let pipe = system(call::OPENAT, [AT_FDCWD, PIPE as usize, 0, 0])?;
        timer[2] = 0;
        system(call::SETITIMER, [0, (&raw const timer) as usize, 0, 0])?;
        let mut probe = 0_usize;
        transfer(call::READ, pipe, (&raw mut probe).cast(), size_of::<usize>())?;

        // Every signal, because the borrowed image's STOPSIGNAL says which one kubelet sends.
        let all = u64::MAX;
        let all = (&raw const all) as usize;
        system(call::SIGPROCMASK, [SIG_BLOCK, all, 0, size_of::<u64>()])?;
        let signals = system(call::SIGNALFD, [usize::MAX, all, size_of::<u64>(), 0])?;
        let mut files = [
            PollFd { file: pipe.try_into().ok()?, wanted: POLLIN, happened: 0 },
            PollFd { file: signals.try_into().ok()?, wanted: POLLIN, happened: 0 },
        ];
        system(call::PPOLL, [(&raw mut files) as usize, files.len(), 0, 0])?;
        if files[0].happened == 0 {
            system(call::KILL, [probe, SIGTERM, 0, 0]);
            system(call::READ, [pipe, (&raw mut timer) as usize, 1, 0])?;
        }
        let time = [SECONDS_AFTER_IT, 0];
        system(call::NANOSLEEP, [(&raw const time) as usize, 0, 0, 0]).map(drop)
    }
}

/// Returns only if it fails.
unsafe fn load(mut arguments: *const *const u8) -> Option<()> {
    unsafe {
        let pipe = system(call::OPENAT, [AT_FDCWD, PIPE as usize, O_RDWR, 0])?;
        let mut pid = system(call::GETPID, [0; 4])?;
        transfer(call::WRITE, pipe, (&raw mut pid).cast(), size_of::<usize>())?;
        while *(*arguments).as_ref()? != b'-' {
            let flags = O_WRONLY | O_CREAT_EXCL;
            let file = system(call::OPENAT, [AT_FDCWD, *arguments as usize, flags, 0o700])?;
            store(file)?;
            system(call::CLOSE, [file, 0, 0, 0])?;
            arguments = arguments.add(1);
        }
        let (program, no_variables) = (arguments.add(1), 0_usize);
        let environment = (&raw const no_variables) as usize;
        system(call::EXECVE, [*program as usize, program as usize, environment, 0]).map(drop)
    }
}

/// Decompresses one file from standard input, and reads nothing past its end.
fn store(file: usize) -> Option<()> {
    // SAFETY: each pointer is to a slice of the length that goes with it.
    let read =
        |bytes: &mut [u8]| unsafe { transfer(call::READ, 0, bytes.as_mut_ptr(), bytes.len()) };
    let write = |file, bytes: &[u8]| unsafe {
        transfer(call::WRITE, file, bytes.as_ptr().cast_mut(), bytes.len())
    };
    let mut length = [0; 8];
    read(&mut length)?;
    let mut left = usize::from_le_bytes(length);
    let mut buffer = [0; 32 << 10];
    let mut unread = 0..0;
    let mut padding = 0..2;
    let next = || {
        if unread.is_empty() {
            if left == 0 {
                return padding.next().map(|_| 0);
            }
            unread = 0..left.min(buffer.len());
            read(buffer.get_mut(unread.clone())?)?;
            left -= unread.len();
            write(1, b"\n")?;
        }
        buffer.get(unread.next()?).copied()
    };
    inflate::inflate(next, |bytes| write(file, bytes))
}

/// Reads or writes exactly `length` bytes.
unsafe fn transfer(number: usize, file: usize, bytes: *mut u8, length: usize) -> Option<()> {
    let mut done = 0;
    while done < length {
        let count = unsafe { system(number, [file, bytes as usize + done, length - done, 0]) };
        done += count.filter(|&count| count > 0)?;
    }
    Some(())
}

fn exit(code: usize) -> ! {
    loop {
        // SAFETY: it takes no pointer.
        unsafe { system(call::EXIT_GROUP, [code, 0, 0, 0]) };
    }
}

/// The compiler fills arrays through this, and there is no C library to have it.
#[unsafe(no_mangle)]
unsafe extern "C" fn memset(bytes: *mut u8, value: i32, length: usize) -> *mut u8 {
    for at in 0..length {
        // Volatile, or the loop would itself become a call of this function.
        unsafe { bytes.add(at).write_volatile(value.to_le_bytes()[0]) };
    }
    bytes
}

/// The same, for moving them.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for at in 0..length {
        unsafe { to.add(at).write_volatile(from.add(at).read()) };
    }
    to
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(1)
}
