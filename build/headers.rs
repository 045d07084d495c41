//! Assembles the generated headers: a template from this folder, filled with what cbindgen makes
//! of `src/capi`. The types come first, then each topic with its constants and functions.

use std::error::Error;
use std::fs;

use cbindgen::{Bindings, Builder, Config, ItemType, Style};

type Text = Result<String, Box<dyn Error>>;

const SETTINGS: &str = "build/cbindgen.toml";
const ROOT: &str = "src/capi/mod.rs";
const EVENTS: &str = "src/capi/events.rs";
const EXPBUFFER: &str = "src/capi/expbuffer/mod.rs";

pub(crate) fn libpq_fe() -> Text {
    let mut calls = String::new();
    for module in declared_modules(&fs::read_to_string(ROOT)?) {
        calls += &topic(module)?;
    }
    let hook_data = ["PGpromptOAuthDevice", "PGoauthBearerRequestV2"];
    // libpq writes this one struct without tags.
    let types = types(ROOT, Style::Both, &hook_data)?
        .replace("struct PGoauthBearerRequestV2 {", "struct {")
        .replace(
            "struct PGoauthBearerRequest v1;",
            "PGoauthBearerRequest v1;",
        );
    fill("libpq-fe.h", &types, &calls)
}

pub(crate) fn libpq_events() -> Text {
    let payloads = [
        "PGEventRegister",
        "PGEventConnReset",
        "PGEventConnDestroy",
        "PGEventResultCreate",
        "PGEventResultCopy",
        "PGEventResultDestroy",
    ];
    let types = types(EVENTS, Style::Type, &payloads)?;
    fill("libpq-events.h", &types, &calls(EVENTS)?)
}

pub(crate) fn pqexpbuffer() -> Text {
    let types = types(EXPBUFFER, Style::Both, &[])?;
    fill("pqexpbuffer.h", &types, &calls(EXPBUFFER)?)
}

fn fill(header: &str, types: &str, calls: &str) -> Text {
    Ok(fs::read_to_string(format!("build/{header}.in"))?
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@TYPES@", types.trim())
        .replace("@CALLS@", calls.trim()))
}

/// The `mod` lines that cbindgen is not told to ignore, in order.
fn declared_modules(root: &str) -> impl Iterator<Item = &str> {
    let lines = root.lines().zip(root.lines().skip(1));
    lines
        .filter(|(above, _)| !above.contains("cbindgen:ignore"))
        .filter_map(|(_, line)| line.strip_prefix("mod ")?.strip_suffix(';'))
}

/// A module's calls, under a heading made of the first paragraph of its documentation.
fn topic(module: &str) -> Text {
    let mut path = format!("src/capi/{module}.rs");
    if !fs::exists(&path)? {
        path = format!("src/capi/{module}/mod.rs");
    }
    let source = fs::read_to_string(&path)?;
    let summary: Vec<_> = source
        .lines()
        .map_while(|line| line.strip_prefix("//! "))
        .collect();
    let (summary, rule, calls) = (summary.join("\n * "), "-".repeat(94), calls(&path)?);
    Ok(format!(
        "/* {rule}\n * {summary}\n * {rule} */\n\n{calls}\n\n"
    ))
}

fn calls(source: &str) -> Text {
    let mut config = Config::from_file(SETTINGS)?;
    config.style = Style::Type;
    config.export.item_types = vec![ItemType::Constants, ItemType::Functions];
    text_of(&parse(source, config)?)
}

/// cbindgen finds the types that prototypes mention. Those passed as `void *` have to be named.
fn types(source: &str, style: Style, unmentioned: &[&str]) -> Text {
    let mut config = Config::from_file(SETTINGS)?;
    config.style = style;
    // Wrapped parameters would be out of line once `enum` is dropped from before them.
    config.line_length = 120;
    config.export.include = unmentioned.iter().map(ToString::to_string).collect();
    let mut bindings = parse(source, config)?;
    bindings.constants.clear();
    bindings.functions.clear();
    Ok(merge_struct_aliases(untag_enums(text_of(&bindings)?)))
}

fn parse(source: &str, config: Config) -> Result<Bindings, cbindgen::Error> {
    Builder::new()
        .with_config(config)
        .with_src(source)
        .generate()
}

fn text_of(bindings: &Bindings) -> Text {
    let mut bytes = Vec::new();
    bindings.write(&mut bytes);
    Ok(fold_short_comments(String::from_utf8(bytes)?.trim()))
}

/// cbindgen tags every type or none, while libpq's enums have no tags.
fn untag_enums(mut text: String) -> String {
    for line in text.clone().lines() {
        if let Some(name) = between(line, "typedef enum ", " {") {
            text = text
                .replace(line, "typedef enum {")
                .replace(&format!("enum {name} "), &format!("{name} "));
        }
    }
    text
}

/// Makes `struct Tag` and `type Name = Tag` one `typedef struct Tag {...} Name`.
fn merge_struct_aliases(mut text: String) -> String {
    for line in text.clone().lines() {
        let alias = between(line, "typedef struct ", ";").and_then(|names| names.split_once(' '));
        if let Some((tag, name)) = alias {
            text = text
                .replace(&format!("\n\n{line}"), "")
                .replace(&format!("}} {tag};"), &format!("}} {name};"));
        }
    }
    text
}

/// Puts a comment of one line, which cbindgen spreads over three, on one.
fn fold_short_comments(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        if let ([.., opening, only], "*/") = (lines.as_mut_slice(), line.trim())
            && opening.trim() == "/**"
        {
            *opening += &format!("{} */", only.trim_start().trim_start_matches('*'));
            lines.pop();
        } else {
            lines.push(line.to_owned());
        }
    }
    lines.join("\n")
}

fn between<'a>(line: &'a str, start: &str, end: &str) -> Option<&'a str> {
    line.strip_prefix(start)?.strip_suffix(end)
}
