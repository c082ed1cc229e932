//! The blob interface as requests to the Blob service.

use std::num::NonZeroU32;
use std::ops::Range;

use async_trait::async_trait;
use azure_core::Method;
use azure_storage_blobs::container::operations::BlobItem;
use azure_storage_blobs::prelude::{BlobServiceClient, ClientBuilder, ContainerClient};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use chrono::DateTime;
use futures::TryStreamExt;
use itertools::Itertools;

use super::links::Signer;
use super::service::{Reply, Request, Service, created, deleted, escape};
use super::transport::{unpack, unreadable};
use crate::model::Timestamp;
use crate::store::blob::{
    Access, BlobInfo, BlobPage, BlobPath, BlobStore, ContainerName, Content, Entry, Listing, Precondition, Upload,
};
use crate::store::limits::BLOCK_BYTES;
use crate::store::{Conflict, ETag, StoreError, StoreResult};

const UPLOAD_HEADER: &str = "x-ms-meta-tabledexupload";

pub struct AzureBlobs {
    service: Service,
    signer: Option<Signer>,
}

impl AzureBlobs {
    pub(super) fn new(service: Service, signer: Option<Signer>) -> Self {
        Self { service, signer }
    }

    fn client(&self) -> StoreResult<BlobServiceClient> {
        let builder = ClientBuilder::with_location(self.service.location()?, self.service.credentials.clone());
        Ok(builder.client_options(self.service.options.clone()).blob_service_client())
    }

    fn container(&self, container: &ContainerName) -> StoreResult<ContainerClient> {
        Ok(self.client()?.container_client(container.as_str()))
    }
}

#[async_trait]
impl BlobStore for AzureBlobs {
    async fn create_container(&self, container: &ContainerName) -> StoreResult<()> {
        created(self.container(container)?.create().await)
    }

    async fn delete_container(&self, container: &ContainerName) -> StoreResult<()> {
        deleted(self.container(container)?.delete().await)
    }

    async fn stat(&self, path: &BlobPath) -> StoreResult<Option<BlobInfo>> {
        let reply = match self.service.send(Request::new(Method::Head, target(path))).await {
            Err(StoreError::Absent | StoreError::Conflict { conflict: Conflict::Missing, .. }) => return Ok(None),
            reply => reply?,
        };
        let size = reply.header("content-length").and_then(|size| size.parse().ok());
        Ok(Some(BlobInfo {
            name: path.name.clone(),
            size: size.ok_or_else(|| unreadable("the size"))?,
            content_type: reply.header("content-type").unwrap_or_default().to_owned(),
            etag: unquoted(&reply.etag()?.0),
            modified: modified(&reply)?,
            upload: reply.header(UPLOAD_HEADER).map(str::to_owned),
        }))
    }

    async fn list(&self, listing: &Listing) -> StoreResult<BlobPage> {
        let limit = NonZeroU32::new(listing.limit as u32).unwrap_or(NonZeroU32::MIN);
        let mut request = self.container(&listing.container)?.list_blobs().max_results(limit);
        if !listing.prefix.is_empty() {
            request = request.prefix(listing.prefix.clone());
        }
        if listing.folders {
            request = request.delimiter("/");
        }
        if let Some(marker) = &listing.continuation {
            request = request.marker(marker.clone());
        }
        let page = request.into_stream().try_next().await.map_err(unpack)?.ok_or_else(|| unreadable("the list"))?;
        let mut entries = page.blobs.items.into_iter().map(entry).collect_vec();
        entries.sort_by(|left, right| left.name().cmp(right.name()));
        Ok(BlobPage { entries, continuation: page.next_marker.map(|marker| marker.as_str().to_owned()) })
    }

    async fn read(&self, path: &BlobPath, etag: &ETag, range: Range<u64>) -> StoreResult<Bytes> {
        let request = Request::new(Method::Get, target(path))
            .header("If-Match", quoted(etag))
            .header("x-ms-range", format!("bytes={}-{}", range.start, range.end - 1));
        let bytes = self.service.send(request).await?.body;
        if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(unreadable("the whole range")) }
    }

    async fn stage(&self, upload: &Upload, block: u64, bytes: Bytes) -> StoreResult<()> {
        let target = format!("{}?comp=block&blockid={}", target(&upload.path), escape(&block_id(upload, block)));
        self.service.send(Request::new(Method::Put, target).body(bytes)).await.map(drop)
    }

    async fn put(&self, upload: &Upload, content: &Content) -> StoreResult<BlobInfo> {
        let request = match content {
            Content::Whole(bytes) => Request::new(Method::Put, target(&upload.path))
                .header("x-ms-blob-type", "BlockBlob")
                .body(bytes.clone()),
            Content::Staged { size } => {
                let blocks = 0..size.div_ceil(BLOCK_BYTES as u64);
                let blocks = blocks.map(|block| format!("<Latest>{}</Latest>", block_id(upload, block))).join("");
                Request::new(Method::Put, format!("{}?comp=blocklist", target(&upload.path)))
                    .body(format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#))
            }
        };
        let request = request.header("x-ms-blob-content-type", &upload.content_type).header(UPLOAD_HEADER, &upload.id);
        let request = match &upload.precondition {
            Precondition::None => request,
            Precondition::Absent => request.header("If-None-Match", "*"),
            Precondition::Matches(etag) => request.header("If-Match", quoted(etag)),
        };
        let reply = match self.service.send(request).await {
            // Azure answers a failed `If-None-Match` with 409 or 412, depending on the request.
            Err(StoreError::Conflict { .. }) if upload.precondition == Precondition::Absent => {
                return Err(Conflict::Exists.into());
            }
            reply => reply?,
        };
        Ok(upload.written(content, unquoted(&reply.etag()?.0), modified(&reply)?))
    }

    async fn delete(&self, path: &BlobPath, etag: Option<&ETag>) -> StoreResult<()> {
        let mut request = Request::new(Method::Delete, target(path)).header("x-ms-delete-snapshots", "include");
        request.headers.extend(etag.map(|etag| ("If-Match", quoted(etag))));
        self.service.send(request).await.map(drop)
    }

    fn can_link(&self) -> bool {
        self.signer.is_some()
    }

    async fn link(&self, path: &BlobPath, access: Access, expires: Timestamp) -> StoreResult<String> {
        let signer = self.signer.as_ref().ok_or_else(|| StoreError::Refused("a SAS cannot sign links".into()))?;
        let token = signer.sign(&self.client()?, path, access, expires).await?;
        Ok(format!("{}/{}?{token}", self.service.endpoint()?, target(path)))
    }
}

fn target(path: &BlobPath) -> String {
    format!("{}/{}", path.container, path.name.split('/').map(escape).join("/"))
}

/// Azure wants every id of a blob to have the same length.
fn block_id(upload: &Upload, block: u64) -> String {
    BASE64_STANDARD.encode(format!("{}{block:06}", upload.id))
}

/// Headers quote an ETag, and listings may not.
fn unquoted(etag: &str) -> ETag {
    ETag(etag.trim_matches('"').to_owned())
}

/// Escaped, so that an ETag from a caller cannot be a wildcard or a list.
fn quoted(etag: &ETag) -> String {
    format!("\"{}\"", escape(&etag.0))
}

fn modified(reply: &Reply) -> StoreResult<Timestamp> {
    let time = reply.header("last-modified").and_then(|time| DateTime::parse_from_rfc2822(time).ok());
    time.map(Into::into).ok_or_else(|| unreadable("the time of the last change"))
}

fn entry(item: BlobItem) -> Entry {
    match item {
        BlobItem::BlobPrefix(folder) => Entry::Folder(folder.name),
        BlobItem::Blob(blob) => Entry::Blob(BlobInfo {
            name: blob.name,
            size: blob.properties.content_length,
            content_type: blob.properties.content_type,
            etag: unquoted(blob.properties.etag.as_ref()),
            modified: DateTime::from_timestamp(blob.properties.last_modified.unix_timestamp(), 0).unwrap_or_default(),
            upload: None,
        }),
    }
}
