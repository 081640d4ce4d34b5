// Parses a configuration file, queries and modifies it, and formats it as TOML, JSON and YAML.
#include <iostream>
#include <sstream>
#include <string>
#include <toml++/toml.h>

static std::string generate_configuration(int service_count) {
  std::ostringstream text;
  text << "title = \"Deployment\"\nupdated = 2024-05-27T07:32:00Z\n";
  for (int index = 0; index < service_count; index++) {
    text << "\n# Settings of service " << index << "\n[services.service-" << index << "]\n"
         << "description = \"Handles \\\"batch\\\" requests in Zürich\"\n"
         << "directory = '/srv/service-" << index << "'\n"
         << "enabled = " << (index % 3 ? "true" : "false") << "\n"
         << "ports = [" << 8000 + index << ", " << 9000 + index << "]\n"
         << "timeout = " << index % 30 << ".5\nmode = 0o644\ncreated = 2023-11-1" << index % 10 << "\n"
         << "limits = { memory = 1_048_576, threads = " << index % 16 + 1 << " }\n";
    for (int route = 0; route <= index % 3; route++)
      text << "[[services.service-" << index << ".routes]]\npath = \"/api/v" << route << "\"\n"
           << "methods = [\"GET\", \"POST\"]\nretry.count = " << route << "\n";
  }
  return text.str();
}

int main() {
  const std::string text = generate_configuration(200);
  for (int iteration = 0; iteration < 6; iteration++) {
    toml::table configuration = toml::parse(text, std::string_view("deployment.toml"));
    int64_t thread_count = 0;
    for (auto &&[name, node] : *configuration["services"].as_table()) {
      toml::table &service = *node.as_table();
      if (service["enabled"].value_or(false))
        thread_count += service.at_path("limits.threads").value_or(1);
      service["ports"].as_array()->push_back(7000 + iteration);
      service.insert_or_assign("hostname", std::string(name.str()) + ".example");
    }
    configuration.insert("thread_count", thread_count);
    std::ostringstream output;
    output << configuration << '\n';
    if (iteration == 0)
      output << toml::json_formatter(configuration) << '\n' << toml::yaml_formatter(configuration) << '\n';
    std::cout << output.str();
  }
  try {
    std::cout << toml::parse(text + "port = 80 80\n");
  } catch (const toml::parse_error &error) {
    std::cout << error << '\n';
  }
}
