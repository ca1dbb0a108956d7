/// The loader of short-lived pods. No code reads it: a client finds it in this program's file.
#[cfg(feature = "node")]
static LOADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/loader.embedded"));

fn main() -> std::process::ExitCode {
    #[cfg(feature = "node")]
    std::hint::black_box(LOADER);
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_name_services();
    pullprobe::main()
}

/// The API server's name is resolved by the system. A static binary would crash in a module that
/// `nsswitch.conf` names, such as `mdns4`, since that is built for another glibc.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[expect(unsafe_code, reason = "neither std nor rustix reaches the name service switch")]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }
    // SAFETY: this is the signature in nss.h, both strings are static, and no thread runs yet.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
