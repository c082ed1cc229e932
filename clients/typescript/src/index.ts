export { Status } from "nice-grpc";
export { Temporal } from "temporal-polyfill";

export type { BlobInfo, BlobOptions, BlobSource, Container, DownloadOptions, UploadOptions } from "./blobs.js";
export { BulkWriteError } from "./bulk.js";
export type { TlsOptions } from "./channel.js";
export { type Client, type ClientOptions, connect } from "./client.js";
export type { Collection, TransactOptions, WriteOptions } from "./collection.js";
export type { CallOptions } from "./connection.js";
export { ConflictError, NotFoundError, type Reason, TabledexError } from "./errors.js";
export { type Field, field, type Ignored, type Json } from "./field.js";
export { type Filter, type Parameter, where } from "./filter.js";
export type { Draft, Entity, Fields, Hooks, Infer, Model, ModelOptions, Order, Ref, Version } from "./model.js";
export { model } from "./model.js";
export type { Criteria, Example, Hit, Query, SearchOptions } from "./query.js";
export type { Results } from "./results.js";
export type { ApplyOptions } from "./schema.js";
export type { LockOptions, Session, SessionOptions, Sessions } from "./sessions.js";
export { type Changes, type Increment, increment, type Write } from "./write.js";
