// Parses requests, validates them against a schema, and writes each valid request or its error.
#include <cstdio>
#include <rapidjson/document.h>
#include <rapidjson/error/en.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/schema.h>
#include <rapidjson/stringbuffer.h>

using namespace rapidjson;

static const char SCHEMA[] = R"({
  "type": "object", "required": ["id", "email", "status", "items"], "additionalProperties": false,
  "properties": {
    "id": {"type": "integer", "minimum": 0},
    "email": {"type": "string", "pattern": "^[a-z0-9]+@[a-z.]+$"},
    "status": {"enum": ["open", "paid", "shipped"]},
    "note": {"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 80}]},
    "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": true},
    "items": {"type": "array", "minItems": 1, "items": {
      "type": "object", "required": ["sku", "quantity", "price"],
      "properties": {
        "sku": {"type": "string", "minLength": 4},
        "quantity": {"type": "integer", "minimum": 1},
        "price": {"type": "number", "maximum": 1000}}}}}})";

// One request in 50 has a syntax error, and about one in 20 violates the schema.
static void generate_request(char *text, size_t capacity, int index) {
  const char *statuses[] = {"open", "paid", "shipped"};
  std::snprintf(text, capacity,
                R"({"id": %d, "email": "user%d@shop.example", "status": "%s", "note": %s,
  "tags": ["web", "priority"], "items": [{"sku": "SKU-%d", "quantity": %d, "price": %d.95},
  {"sku": "POSTAGE", "quantity": 1, "price": 4.5}]%s)",
                index * 7919, index % 97, statuses[index % 3],
                index % 2 ? "null" : R"("Ring twice.\nAsk for Ren\u00e9e")", index, index % 20, index % 200,
                index % 50 == 49 ? "" : "}");
}

int main() {
  Document schema_json;
  if (schema_json.Parse(SCHEMA).HasParseError())
    return 1;
  SchemaDocument schema(schema_json);
  SchemaValidator validator(schema);
  for (int index = 0; index < 4000; index++) {
    char text[512];
    generate_request(text, sizeof text, index);
    Document request;
    if (request.Parse(text).HasParseError()) {
      std::printf("offset %zu: %s\n", request.GetErrorOffset(), GetParseError_En(request.GetParseError()));
      continue;
    }
    StringBuffer output;
    validator.Reset();
    if (!request.Accept(validator)) {
      validator.GetInvalidDocumentPointer().StringifyUriFragment(output);
      std::printf("%s violates %s\n", output.GetString(), validator.GetInvalidSchemaKeyword());
      continue;
    }
    double total = 0;
    for (const Value &item : request["items"].GetArray())
      total += item["quantity"].GetInt() * item["price"].GetDouble();
    request.AddMember("total", total, request.GetAllocator());
    if (index % 4) {
      Writer<StringBuffer> writer(output);
      request.Accept(writer);
    } else {
      PrettyWriter<StringBuffer> writer(output);
      request.Accept(writer);
    }
    std::puts(output.GetString());
  }
}
