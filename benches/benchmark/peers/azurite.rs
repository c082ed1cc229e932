//! Azurite behind a delay, and direct REST calls to it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use azure_core::auth::Secret;
use azure_core::hmac::hmac_sha256;
use azure_storage::ConnectionString;
use itertools::Itertools;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::server::http_client;

pub struct Azurite {
    /// Leads through the delay, as the direct calls do.
    pub connection_string: String,
    endpoint: String,
    account: String,
    key: Secret,
    http: reqwest::Client,
}

impl Azurite {
    pub fn behind(delay: Duration) -> Result<Self> {
        let text = env::var("TABLEDEX_TEST_AZURITE").context("no Azurite: run this by scripts/benchmark")?;
        let settings = ConnectionString::new(&text)?;
        let direct = settings.table_endpoint.context("no table endpoint")?;
        let mut endpoint = Url::parse(direct)?;
        let port = relay(endpoint.authority().to_owned(), delay)?;
        endpoint.set_port(Some(port)).ok().context("the endpoint takes no port")?;
        Ok(Self {
            connection_string: text.replace(direct, endpoint.as_str()),
            endpoint: endpoint.into(),
            account: settings.account_name.context("no account")?.to_owned(),
            key: settings.account_key.context("no key")?.to_owned().into(),
            http: http_client()?,
        })
    }

    pub async fn get(&self, table: &str, key: &str) -> Result<Value> {
        let request = self.request(Method::GET, &format!("{table}(PartitionKey='00',RowKey='{key}')"))?;
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    /// The first page of rows whose keys have the prefix.
    pub async fn range(&self, table: &str, prefix: &str) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct Page {
            value: Vec<Value>,
        }
        let filter = format!("PartitionKey eq '00' and RowKey ge '{prefix}' and RowKey lt '{prefix}~'");
        let request = self.request(Method::GET, &format!("{table}()?$filter={filter}"))?;
        Ok(request.send().await?.error_for_status()?.json::<Page>().await?.value)
    }

    /// In one transaction, merges nothing into the rows with the `touched` keys, and inserts `rows`, given as JSON.
    pub async fn insert(&self, table: &str, touched: &[&str], rows: &[String]) -> Result<()> {
        let part = |method: &str, target: &str, header: &str, row: &str| {
            format!(
                "--changeset_1\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n\
                 {method} {}/{table}{target} HTTP/1.1\r\nContent-Type: application/json\r\n{header}\r\n\
                 Accept: application/json;odata=minimalmetadata\r\n\r\n{row}\r\n",
                self.endpoint
            )
        };
        let touch = |key: &&str| {
            let row = json!({"PartitionKey": "00", "RowKey": key}).to_string();
            part("MERGE", &format!("(PartitionKey='00',RowKey='{}')", key.replace('@', "%40")), "If-Match: *", &row)
        };
        let inserts = rows.iter().map(|row| part("POST", "", "Prefer: return-no-content", row));
        let parts = touched.iter().map(touch).chain(inserts).join("");
        let body = format!(
            "--batch_1\r\nContent-Type: multipart/mixed; boundary=changeset_1\r\n\r\n{parts}--changeset_1--\r\n--batch_1--\r\n"
        );
        let request = self.request(Method::POST, "$batch")?.header("Content-Type", "multipart/mixed; boundary=batch_1");
        let reply = request.body(body).send().await?.text().await?;
        ensure!(reply.matches("HTTP/1.1 204").count() == touched.len() + rows.len(), "the batch failed: {reply}");
        Ok(())
    }

    fn request(&self, method: Method, target: &str) -> Result<RequestBuilder> {
        let url = Url::parse(&format!("{}/{target}", self.endpoint))?;
        let date = chrono::Utc::now().format("%a, %d %b %Y %T GMT").to_string();
        let signature = hmac_sha256(&format!("{date}\n/{}{}", self.account, url.path()), &self.key)?;
        let request = self.http.request(method, url).header("x-ms-date", date).header("x-ms-version", "2019-02-02");
        let request = request.header("Accept", "application/json;odata=minimalmetadata");
        Ok(request.header("Authorization", format!("SharedKeyLite {}:{signature}", self.account)))
    }
}

/// Returns its port. It uses threads, since tokio's timers round to a millisecond, which would hide
/// what is being measured.
fn relay(target: String, delay: Duration) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (near, far) = (listener.accept()?.0, TcpStream::connect(&target)?);
            forward(near.try_clone()?, far.try_clone()?, delay)?;
            forward(far, near, Duration::ZERO)?;
        }
    });
    Ok(port)
}

/// Each byte is late by the same time, however many pieces a request comes in.
fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
