#include "cache_server/operation/metrics.h"

#include <prometheus/text_serializer.h>

namespace stoker::cache_server {

std::string Metrics::render() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

Metrics::Counter& Metrics::counter(const std::string& name, const char* help) {
  return prometheus::BuildCounter()
      .Name("stoker_" + name + "_total")
      .Help(help)
      .Register(registry_)
      .Add({});
}

Metrics::Gauge& Metrics::gauge(const std::string& name, const char* help) {
  return gauges(name, help).Add({});
}

prometheus::Family<Metrics::Gauge>& Metrics::gauges(const std::string& name, const char* help) {
  return prometheus::BuildGauge().Name("stoker_" + name).Help(help).Register(registry_);
}

prometheus::Histogram& Metrics::histogram(const std::string& name, const char* help) {
  const prometheus::Histogram::BucketBoundaries seconds{0.001, 0.004, 0.016, 0.064, 0.25, 1, 4, 16};
  return prometheus::BuildHistogram()
      .Name("stoker_" + name)
      .Help(help)
      .Register(registry_)
      .Add({}, seconds);
}

}  // namespace stoker::cache_server
