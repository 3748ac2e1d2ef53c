#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "service/api/documents.h"

namespace caravan::service::api {

Response Show(const std::vector<Metric>& metrics) {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families;
  families.reserve(metrics.size());
  for (const Metric& metric : metrics) {
    families.push_back(
        {metric.name, metric.help, metric.is_counter ? MetricType::Counter : MetricType::Gauge});
    for (const Metric::Sample& sample : metric.samples) {
      prometheus::ClientMetric& each = families.back().metric.emplace_back();
      for (const auto& [name, value] : sample.labels) each.label.push_back({name, value});
      (metric.is_counter ? each.counter.value : each.gauge.value) = sample.value;
    }
  }
  return {.body = prometheus::TextSerializer().Serialize(families),
          .type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace caravan::service::api
