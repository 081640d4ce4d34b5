// Parses a page of orders, queries and modifies it, and serialises it as JSON, CBOR and a JSON Patch.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

using nlohmann::json;

struct LineItem {
  std::string sku;
  int quantity;
  double price;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LineItem, sku, quantity, price)

static std::string generate_document(int order_count) {
  const char *countries[] = {"DE", "FR", "JP", "US", "BR"};
  std::string text = R"({"page": 1, "next": null, "orders": [)";
  for (int index = 0; index < order_count; index++) {
    text += index ? ",\n" : "\n";
    text += R"(  {"id": )" + std::to_string(index * 7919) + R"(, "paid": )" + (index % 3 ? "true" : "false");
    text += R"(, "note": "Ring twice.\nAsk for \"Ren\u00e9e\"", "tags": ["web", "priority"],)";
    text += R"( "customer": {"name": "Customer )" + std::to_string(index % 97);
    text += R"(", "address": {"country": ")" + std::string(countries[index % 5]) + R"("}}, "items": [)";
    for (int item = 0; item <= index % 4; item++) {
      text += item ? ", " : "";
      text += R"({"sku": "SKU-)" + std::to_string(index * 31 + item) + R"(", "quantity": )";
      text += std::to_string(item + 1) + R"(, "price": )" + std::to_string(index % 200) + ".95}";
    }
    text += "]}";
  }
  return text + "]}";
}

int main() {
  const std::string text = generate_document(400);
  const json::json_pointer country_pointer("/customer/address/country");
  for (int iteration = 0; iteration < 4; iteration++) {
    const json original = json::parse(text);
    json modified = original;
    std::map<std::string, double> revenue;
    for (json &order : modified.at("orders")) {
      double total = 0;
      for (const LineItem &item : order.at("items").get<std::vector<LineItem>>())
        total += item.quantity * item.price;
      revenue[order.at(country_pointer).get<std::string>()] += total;
      order["total"] = total;
      if (order.value("paid", false))
        order.erase("note");
      else
        order["tags"].push_back("reminder");
    }
    modified["summary"] = {{"iteration", iteration}, {"revenue", revenue}};
    std::cout << modified.dump(iteration % 2 ? 2 : -1) << '\n';
    if (iteration == 0) {
      const json patch = json::diff(original, modified);
      std::cout << patch << '\n';
      if (original.patch(patch) != modified || json::from_cbor(json::to_cbor(modified)) != modified)
        return 1;
    }
  }
}
