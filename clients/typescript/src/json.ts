// JSON.parse and JSON.stringify, refusing what they would silently change.

import { mismatch } from "./checks.js";
import { invalid } from "./errors.js";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;

export function parseExactly(json: string): unknown {
  for (const [token] of json.matchAll(STRING_OR_NUMBER)) {
    if (!token.startsWith('"') && significantDigits(token) !== significantDigits(String(Number(token)))) {
      throw invalid(`a JavaScript number would round ${token.slice(0, 40)}; declare the field as jsonText`);
    }
  }
  return JSON.parse(json);
}

/** The nearest double is never a power of ten away, so where the digits agree the exponents do. */
function significantDigits(number: string): string {
  return /[1-9](?:\d*[1-9])?/.exec(number.replace(/e.*|\./gi, ""))?.[0] ?? (number.endsWith("Infinity") ? "∞" : "0");
}

export function stringifyExactly(value: unknown): string {
  try {
    return JSON.stringify(value, function (this: Record<string, unknown>, key, converted: unknown) {
      // By now toJSON has run, so the original is looked up.
      const original = this[key];
      const absent = original === undefined && !Array.isArray(this);
      if (!absent && !isPlain(original)) throw mismatch(original, "plain JSON, and would not read back as it is");
      return converted;
    });
  } catch (error) {
    // A cycle, or nesting past the stack.
    throw error instanceof TypeError || error instanceof RangeError ? invalid(error.message) : error;
  }
}

function isPlain(value: unknown): boolean {
  if (typeof value !== "object")
    return typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
  if (value === null || Array.isArray(value)) return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
