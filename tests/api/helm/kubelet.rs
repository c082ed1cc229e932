//! Runs a pod's container as a plain process, with the arguments and environment that the cluster holds.
//!
//! Two things differ from a real pod: mounts are folders of the test's, and ports are free ones on loopback.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::process::Command;

use super::cluster::Cluster;
use crate::harness::{PROGRAM, Storage, eventually};
use crate::operator::{Watched, stdout_of};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
}

pub struct Kubelet<'a> {
    pub cluster: &'a Cluster,
    pub disk: Storage,
}

impl Kubelet<'_> {
    async fn secret(&self, name: &Value) -> Value {
        self.cluster.get(&format!("secret/{}", text(name))).await["data"].take()
    }

    /// A claim is the same folder for every pod. Any other volume is the pod's own.
    async fn mount(&self, pod: &Value, name: &Value) -> String {
        let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == *name).unwrap();
        let folder = self.disk.path(&match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => text(&self.cluster.get(&format!("pvc/{claim}")).await["metadata"]["uid"]).to_owned(),
            None => format!("{}-{}", text(&pod["metadata"]["uid"]), text(name)),
        });
        std::fs::create_dir_all(&folder).unwrap();
        if let Some(secret) = volume.get("secret") {
            for (file, contents) in self.secret(&secret["secretName"]).await.as_object().unwrap() {
                std::fs::write(folder.join(file), decoded(contents)).unwrap();
            }
        }
        folder.to_str().unwrap().to_owned()
    }

    /// With `replacing` as the command, this is `kubectl exec`.
    pub async fn command(&self, pod: &Value, replacing: Option<&[&str]>) -> Command {
        let container = &pod["spec"]["containers"][0];
        let mut moves = Vec::new();
        for mount in items(&container["volumeMounts"]) {
            moves.push((text(&mount["mountPath"]).to_owned(), self.mount(pod, &mount["name"]).await));
        }
        for port in items(&container["ports"]) {
            moves.push((format!("0.0.0.0:{}", port["containerPort"]), "127.0.0.1:0".to_owned()));
        }
        let entry_point = container.get("command").map_or(vec!["tabledex"], |words| items(words).map(text).collect());
        let own: Vec<_> = entry_point.into_iter().chain(items(&container["args"]).map(text)).collect();
        let words = replacing.unwrap_or(&own);
        let mut command = Command::new(words[0]);
        let path = format!("{}:/usr/bin:/bin", Path::new(PROGRAM).parent().unwrap().display());
        command.args(&words[1..]).env_clear().env("PATH", path).kill_on_drop(true);
        for variable in items(&container["env"]) {
            let value = match variable.pointer("/valueFrom/secretKeyRef") {
                Some(source) => decoded(&self.secret(&source["name"]).await[text(&source["key"])]),
                None => text(&variable["value"]).to_owned(),
            };
            let moved = moves.iter().find_map(|(from, to)| Some(format!("{to}{}", value.strip_prefix(from)?)));
            command.env(text(&variable["name"]), moved.unwrap_or(value));
        }
        command
    }

    /// Starts one more pod of the release's Deployment, and calls its probes.
    pub async fn start_server(&self, release: &str) -> (Value, Watched) {
        let deployment = self.cluster.get(&format!("deployment/{release}")).await;
        let pod = self.cluster.create_pod(&deployment["spec"]["template"]).await;
        let watched = Watched::spawn(self.command(&pod, None).await, &self.disk).await;
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &pod["spec"]["containers"][0][probe]["httpGet"];
            assert_eq!(request["port"], "metrics");
            eventually(async || (watched.probe(text(&request["path"])).await.0 == 200).then_some(())).await;
        }
        (pod, watched)
    }

    /// Runs a client's pod to its end, with `server` standing in for the Service that it names.
    pub async fn run_client(&self, pod: &Value, service: &str, server: &Watched) -> String {
        let mut variables = items(&pod["spec"]["containers"][0]["env"]);
        let endpoint = text(&variables.find(|variable| variable["name"] == "TABLEDEX_ENDPOINT").unwrap()["value"]);
        let port = &self.cluster.get(&format!("service/{service}")).await["spec"]["ports"][0]["port"];
        let scheme = endpoint.strip_suffix(&format!("{service}.shop.svc:{port}")).unwrap();
        let endpoint = format!("{scheme}{}", server.server.address);
        stdout_of(self.command(pod, None).await.env("TABLEDEX_ENDPOINT", endpoint)).await
    }
}
