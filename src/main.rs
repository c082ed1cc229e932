fn main() -> std::process::ExitCode {
    tabledex::cli::main()
}
