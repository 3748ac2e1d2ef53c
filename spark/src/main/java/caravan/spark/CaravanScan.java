package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportPartitioning;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.partitioning.Partitioning;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A read with all that is pushed down. Equal ones let Spark share an exchange between them. */
final class CaravanScan implements Batch, SupportsReportStatistics, SupportsReportPartitioning {
  private final String description;
  private final CaseInsensitiveStringMap options;
  private final ObjectNode request;
  private final StructType schema;
  private Plan plan;

  /** {@code plan} may be null, and is then made when it is needed. */
  CaravanScan(
      String description,
      CaseInsensitiveStringMap options,
      ObjectNode request,
      StructType schema,
      Plan plan) {
    this.description = description;
    this.options = options;
    this.request = request;
    this.schema = schema;
    this.plan = plan;
  }

  @Override
  public StructType readSchema() {
    return schema;
  }

  @Override
  public String description() {
    return description;
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return ColumnarSupportMode.SUPPORTED;
  }

  @Override
  public Statistics estimateStatistics() {
    return plan();
  }

  @Override
  public Partitioning outputPartitioning() {
    return plan().partitioning();
  }

  @Override
  public InputPartition[] planInputPartitions() {
    return plan().partitions();
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new PieceReader.Factory(new Reading(options, request, plan().reply()));
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof CaravanScan && request.equals(((CaravanScan) other).request);
  }

  @Override
  public int hashCode() {
    return request.hashCode();
  }

  private synchronized Plan plan() {
    if (plan == null) {
      plan = Plan.of(request, schema);
    }
    return plan;
  }
}
