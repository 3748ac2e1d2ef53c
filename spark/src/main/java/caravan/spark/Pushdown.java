package caravan.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.Avg;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** Offers the program what Spark would push down, and collects what it takes. */
final class Pushdown
    implements SupportsPushDownV2Filters,
        SupportsPushDownAggregates,
        SupportsPushDownLimit,
        SupportsPushDownRequiredColumns {
  private final String name;
  private final CaseInsensitiveStringMap options;
  private ObjectNode request;
  private StructType schema;
  private Predicate[] filters = {};
  private String others = ""; // What else is pushed, for a plan to show.
  private Plan aggregated; // That of `request`, if one has been made.
  private boolean hasAverage;

  Pushdown(String name, CaseInsensitiveStringMap options, ObjectNode request, StructType schema) {
    this.name = name;
    this.options = options;
    this.request = request;
    request.putArray("filters");
    pruneColumns(schema);
  }

  @Override
  public void pruneColumns(StructType required) {
    schema = required;
    ArrayNode columns = request.putArray("columns");
    Arrays.stream(required.fieldNames()).forEach(columns::add);
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] offered) {
    if (offered.length == 0 || !options.getBoolean("pushDownPredicate", true)) {
      return offered;
    }
    request.set("filters", Json.expressions(offered));
    JsonNode exact = Child.ask("judge", request).get("exact");
    List<Predicate> taken = new ArrayList<>();
    List<Predicate> left = new ArrayList<>();
    for (int i = 0; i < offered.length; i++) {
      (exact.get(i).asBoolean() ? taken : left).add(offered[i]);
    }
    filters = taken.toArray(new Predicate[0]);
    request.set("filters", Json.expressions(filters));
    return left.toArray(new Predicate[0]);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return filters.clone();
  }

  /** Spark would cast a partial sum to the column's own type, so it is all or nothing. */
  @Override
  public boolean supportCompletePushDown(Aggregation aggregation) {
    // An average comes back as a sum and a count, which overflow and round where it would not.
    hasAverage |= Arrays.stream(aggregation.aggregateExpressions()).anyMatch(Avg.class::isInstance);
    if (aggregated == null && !hasAverage && options.getBoolean("pushDownAggregate", true)) {
      ObjectNode offer = request.deepCopy();
      offer.set("groups", Json.expressions(aggregation.groupByExpressions()));
      offer.set("aggregates", Json.expressions(aggregation.aggregateExpressions()));
      aggregated = Plan.of(offer, schema);
    }
    return aggregated != null;
  }

  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    if (aggregated == null) {
      return false;
    }
    request = aggregated.request();
    schema = aggregated.schema();
    others += ", PushedAggregates: " + Arrays.toString(aggregation.aggregateExpressions());
    others += ", PushedGroupBy: " + Arrays.toString(aggregation.groupByExpressions());
    return true;
  }

  @Override
  public boolean pushLimit(int limit) {
    if (!options.getBoolean("pushDownLimit", true)) {
      return false;
    }
    request.put("limit", limit);
    others += ", PushedLimit: " + limit;
    return true;
  }

  @Override
  public Scan build() {
    String description =
        "caravan " + name + ", PushedFilters: " + Arrays.toString(filters) + others;
    Plan plan = request.has("aggregates") ? aggregated : null;
    return new CaravanScan(description, options, request.deepCopy(), schema, plan);
  }
}
