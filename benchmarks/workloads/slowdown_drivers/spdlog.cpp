// Processes requests in a loop that logs at enabled and disabled levels. The pattern has no time stamp.
#define FMT_HEADER_ONLY
#include <iostream>
#include <memory>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>
#include <sstream>
#include <string>
#include <vector>

int main() {
  std::ostringstream output;
  auto sink = std::make_shared<spdlog::sinks::ostream_sink_mt>(output);
  auto logger = std::make_shared<spdlog::logger>("server", sink);
  logger->set_pattern("[%n] [%-7l] %v");
  logger->set_level(spdlog::level::info);
  spdlog::set_default_logger(logger);

  const std::vector<std::string> paths = {"/", "/login", "/api/v1/orders", "/static/application.css"};
  unsigned random_state = 1;
  size_t total_bytes = 0;
  for (int request = 0; request < 60000; request++) {
    const std::string &path = paths[request % paths.size()];
    logger->debug("request {} for {}", request, path);
    size_t response_bytes = 0;
    for (int chunk = 0; chunk < 8; chunk++) {
      random_state = random_state * 1664525 + 1013904223;
      response_bytes += random_state >> 20;
      logger->trace("chunk {} has checksum {:08x}", chunk, random_state);
    }
    total_bytes += response_bytes;
    spdlog::debug("sent {} bytes in total", total_bytes);
    logger->info("GET {:<24} {} {} bytes in {:.2f} ms", path, 200, response_bytes, response_bytes / 1500.0);
    if (request % 50 == 0)
      logger->warn("request {} exceeded its quota by {}%", request, response_bytes / 1024.0);
    if (request % 1000 == 0)
      spdlog::error("upstream {:#x} closed the connection for {}", random_state, path);
  }
  std::cout << output.str();
}
