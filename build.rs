//! Generates the protobuf types and the descriptors that gRPC reflection serves, and compiles `startup/lib.rs`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(variable("OUT_DIR"));
    generate_protobuf_types(&out)?;
    compile_startup(&out)
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// It is no dependency of Cargo's, because it must run on any processor and uses one unstable function.
fn compile_startup(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=startup");
    println!("cargo::rustc-link-search={}", out.display());
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.env("RUSTC_BOOTSTRAP", "lancegate_startup");
    rustc.args(["startup/lib.rs", "--crate-name=lancegate_startup", "--crate-type=rlib", "--edition=2024", "-O"]);
    rustc.args(["--target", &variable("TARGET"), "--out-dir"]).arg(out);
    if variable("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "avx2") {
        rustc.arg("--cfg=needs_avx2");
    }
    if rustc.status()?.success() { Ok(()) } else { Err(io::Error::other("startup/lib.rs did not compile")) }
}

fn generate_protobuf_types(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let mut config = prost_build::Config::new();
    // A search request becomes JSON, so that one parser reads both forms and the SQL arguments.
    for message in ["Vector", "VectorSearchRequest", "FullTextSearchRequest", "HybridSearchRequest"] {
        config.type_attribute(format!(".lancegate.v1.{message}"), "#[derive(serde::Serialize)]");
    }
    config.type_attribute(".lancegate.v1.Vector", "#[serde(transparent)]");
    config.message_attribute(".lancegate.v1.FilterValue", "#[derive(serde::Serialize)] #[serde(transparent)]");
    config.enum_attribute(".lancegate.v1.FilterValue.value", "#[derive(serde::Serialize)] #[serde(untagged)]");
    let files = [
        "lancegate/v1/search",
        "lancegate/v1/ticket",
        "lancegate/v1/state",
        "lancegate/v1/cluster",
        "arrow/session",
        "arrow/flight",
    ];
    config
        .file_descriptor_set_path(out.join("descriptors.bin"))
        .compile_protos(&files.map(|file| format!("proto/{file}.proto")), &["proto"])
}
