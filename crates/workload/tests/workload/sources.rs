//! Topologies from folders, Kubernetes, Helm and Terraform.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use routebench_workload::{Definitions, export};

use crate::{assert_error, read};

pub(crate) fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/sources")
        .join(name)
}

pub(crate) fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

/// The sorted entries of the only virtual host, as an export has them.
fn entries(definitions: &Definitions) -> Vec<String> {
    let mut written = Vec::new();
    export::write_definitions(&definitions.select(None).unwrap().topology, &mut written).unwrap();
    let written = String::from_utf8(written).unwrap();
    let mut lines = Vec::from_iter(
        written
            .lines()
            .map(|it| it.trim_end_matches(',').to_owned()),
    );
    lines.sort();
    lines
}

fn resource(kind: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: rabbitmq.com/v1beta1\nkind: {kind}\nmetadata: {{name: it}}\nspec: {spec}\n"
    )
}

#[test]
fn every_kind_of_source_gives_the_same_topology() {
    let plain = text("plain.json");
    let expected = entries(&read(&*plain).unwrap());
    for name in [
        "definitions.d",
        "configmap.yaml",
        "values.yaml",
        "operator.yaml",
        "terraform-show.json",
    ] {
        let found = Definitions::read(path(name)).unwrap();
        assert_eq!(
            (entries(&found), found.warnings.len()),
            (expected.clone(), 0),
            "{name}"
        );
    }
    let encoded = BASE64_STANDARD.encode(&plain);
    let last_applied = serde_json::json!({"data": {"d.json": plain}}).to_string();
    let map = serde_json::json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"d.json": plain},
        "metadata": {"annotations": {"last-applied-configuration": last_applied}},
    });
    let terraform = text("terraform-show.json");
    let others = [
        format!("apiVersion: v1\nkind: Secret\ndata:\n  password: c2VjcmV0\n  d.json: {encoded}\n"),
        format!(r#"{{"apiVersion": "v1", "items": [{map}], "kind": "List"}}"#),
        format!("broker:\n  definitions: {}\n", plain.replace('\n', "")),
        format!(
            "\u{feff}# a remark\r\n{}",
            text("operator.yaml").replace('\n', "\r\n")
        ),
        terraform.replacen("\"values\"", "\"planned_values\"", 1),
        terraform
            .replace(r#""resources": ["#, r#""child_modules": [{"resources": ["#)
            .replace("   ]\n  }", "]}]}"),
    ];
    for other in others {
        assert_eq!(entries(&read(&*other).unwrap()), expected, "{other}");
    }
}

#[test]
fn operator_resources_take_the_operators_defaults() {
    let file = resource("Exchange", "{name: e, vhost: b}")
        + &resource("Queue", "{name: q, vhost: b, type: quorum, durable: true}")
        + &resource(
            "Policy",
            "{name: p, vhost: b, pattern: e, definition: {alternate-exchange: f}}",
        )
        + &resource("SuperStream", "{name: s, vhost: b, partitions: 2}")
        + &resource("User", "{name: u}");
    let found = entries(&read(file).unwrap()).join("\n");
    for part in [
        r#""name":"e","vhost":"/","type":"direct","durable":false"#,
        r#""durable":true,"auto_delete":false,"arguments":{"x-queue-type":"quorum"}"#,
        r#""apply-to":"all","priority":0,"definition":{"alternate-exchange":"f"}"#,
        r#""destination":"s-1","destination_type":"queue","routing_key":"1""#,
    ] {
        assert!(found.contains(part), "{part} in {found}");
    }
}

#[test]
fn a_file_that_cannot_be_read_as_it_stands_says_what_it_is() {
    let operator = text("operator.yaml");
    let binding = |rest| resource("Binding", &format!("{{source: e, destination: q, {rest}}}"));
    let cases = [
        (text("main.tf"), "terraform show -json"),
        (text("rascal.json"), "client library"),
        (
            text("unquoted.template.json"),
            "file:9:93: this is a template",
        ),
        (
            text("plain.json").replace("\"queues\": [", "\"queues\": [{% for q in queues %}"),
            "a template",
        ),
        (
            operator.replace("\"shop\"", "{{ .Values.exchange }}"),
            "a template",
        ),
        (
            format!("{{{{- if .Values.enabled }}}}\n{operator}"),
            "a template",
        ),
        (
            "spring:\n  rabbitmq:\n    password: s3cret\n".to_owned(),
            "an application's settings",
        ),
        (
            "apiVersion: v1\nkind: Service\n".to_owned(),
            "for Kubernetes",
        ),
        ("password: *s3cret\n".to_owned(), "put it in quotes"),
        ("a: b\n  s3cret: [\n".to_owned(), "file:2:"),
        (
            operator.replacen("name: mq", "name: other", 1),
            "one cluster only",
        ),
        (
            operator.replace("\"order.#\"", "#"),
            "bare # starts a comment",
        ),
        (binding("routing_key: a"), r#"write "routingKey""#),
        (binding("routingKey: 1.10"), "put it in quotes"),
        (binding("arguments: {n: 18446744073709551617}"), "64 bits"),
        (
            text("configmap.yaml").replace("routing_key", "key"),
            "in mq-config/data/definitions.json:13:",
        ),
        (
            text("terraform-show.json")
                .replacen("\"values\"", "\"planned_values\"", 1)
                .replace(r#""routing_key": "order.#","#, ""),
            "known only after",
        ),
    ];
    for (file, expected) in cases {
        assert_error(read(&*file), expected);
        assert!(!read(file).unwrap_err().to_string().contains("s3cret"));
    }
}

#[test]
fn aliases_and_nesting_cannot_pass_the_limits() {
    let doubling = |first: &str| {
        let level = |at| format!("a{}: &a{0} [*a{at}, *a{at}, *a{at}, *a{at}]\n", at + 1);
        format!("a0: &a0 {first}\n{}", String::from_iter((0..30).map(level)))
    };
    for file in [
        doubling("x"),
        doubling(&"x".repeat(500_000)),
        format!("a: {}", "[".repeat(5000)),
        // Each document is within the limits, and all together are not.
        format!(
            "---\na: &a {}\nb: [{}]\n",
            "x".repeat(50_000),
            "*a, ".repeat(1000)
        )
        .repeat(10),
    ] {
        assert_error(read(file), "over the limit");
    }
    let shared = resource(
        "Binding",
        "{source: &name a, destination: *name, destinationType: queue}",
    );
    assert_eq!(read(shared).unwrap().listed().bindings, 1);
}

#[test]
fn a_folder_says_what_it_leaves_out_and_when_its_order_would_fail() {
    let folder = tempfile::tempdir().unwrap();
    assert_error(Definitions::read(&folder), "this folder is empty");
    for (from, to) in [
        ("10-exchanges", "z.json"),
        ("20-billing", "a.json"),
        ("30-audit", ".hidden.json"),
        ("30-audit", "b.json.bak"),
    ] {
        fs::copy(
            path(&format!("definitions.d/{from}.json")),
            folder.path().join(to),
        )
        .unwrap();
    }
    let found = Definitions::read(&folder).unwrap();
    assert_eq!(found.listed().bindings, 1);
    assert!(
        found.warnings[0].ends_with(r#"definitions: "b.json.bak"."#),
        "{:?}",
        found.warnings
    );
    assert!(
        found.warnings[1].contains("only a later file declares")
            && found.warnings[1].contains("a.json")
    );

    let other = folder.path().join("other.json");
    fs::write(&other, r#"{"name": "a package"}"#).unwrap();
    assert_eq!(Definitions::read(&folder).unwrap().listed().bindings, 1);
    for damaged in ["", "Error: the node is down\n", "```json\n{}\n```\n"] {
        fs::write(&other, damaged).unwrap();
        assert_error(Definitions::read(&folder), "other.json");
    }
}
