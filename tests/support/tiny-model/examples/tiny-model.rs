//! Writes a tiny GGUF model with random weights, for tests that are not written in Rust.
//!
//! `cargo run -p railmask-tiny-model --example tiny-model -- PATH [nan] [no-template] [thinking] [recurrent] [hybrid]`

use railmask_tiny_model::{Architecture, Nan, Template, TinyModel};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: tiny-model PATH [nan] [no-template] [thinking] [recurrent] [hybrid]")?;
    let mut model = TinyModel::default();
    for word in arguments {
        match word.as_str() {
            "nan" => model.nan = Nan::Always,
            "no-template" => model.template = Template::Missing,
            "thinking" => model.template = Template::Thinking,
            "recurrent" => model.architecture = Architecture::Recurrent,
            "hybrid" => model.architecture = Architecture::Hybrid,
            _ => return Err(format!("unknown option {word}").into()),
        }
    }
    Ok(model.write(path.as_ref())?)
}
