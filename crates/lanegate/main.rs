/// A turn makes many small allocations across threads, on which the system's allocator spent a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lanegate::Gateway::new().main()
}
