#include <iostream>
#include <nlohmann/json.hpp>
using nlohmann::json;
int main(int argc, char **argv) {
  json before = json::parse(argc > 1 ? argv[1] : R"({"a": [1, 2.5, "x"], "b": {"c": null}})");
  json after = json::parse(argc > 2 ? argv[2] : R"({"a": [1, 3], "d": true})");
  json patch = json::diff(before, after);
  json patched = before.patch(patch);
  json cbor = json::from_cbor(json::to_cbor(patched));
  json packed = json::from_msgpack(json::to_msgpack(patched));
  std::cout << patch.dump(2) << (cbor == after) << (packed == after) << "\n";
}
