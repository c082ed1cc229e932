// Stores a company in the server at $TABLEDEX_ENDPOINT, finds it, and meets a conflict.

import { ConflictError, connect, field, model, where } from "tabledex";

const Company = model("typescript_companies", {
  name: field.string().required().index(),
  number: field.string().index(),
  notes: field.string().search(),
  category: field.string().stored().default("general"),
  turnover: field.decimal(),
});

const client = connect(process.env.TABLEDEX_ENDPOINT);
const companies = client.collection(Company);
await companies.apply();

const saved = await companies.save({ name: "Acme", number: "00123", notes: "Makes anvils", turnover: "1250000.50" });
const acme = await companies.get(saved.id);
if (!acme) throw new Error("a saved company should be there");
console.log("got", acme.name, "in category", acme.category);

const least = 1_000_000;
for await (const company of companies.find({ example: { name: "Acme" }, filter: where`turnover ge ${least}` })) {
  console.log("found", company.number, "with turnover", company.turnover);
}
for await (const hit of companies.search("anvil")) {
  console.log("searched and found", hit.object.name);
}

const current = await companies.save({ ...acme, category: "hardware" });
try {
  await companies.save({ ...acme, category: "explosives" });
  throw new Error("a stale save should conflict");
} catch (error) {
  if (!(error instanceof ConflictError)) throw error;
  console.log("a stale save was refused");
}

await companies.delete(current);
client.close();
