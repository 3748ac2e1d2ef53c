package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.Set;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A table or query to read, or a stream's sink. */
final class CaravanTable implements SupportsRead, SupportsWrite {
  private final CaseInsensitiveStringMap options;
  private final StructType schema;
  private ObjectNode description; // A sink needs none.

  /** With no {@code schema}, it is the server's. */
  CaravanTable(CaseInsensitiveStringMap options, StructType schema) {
    this.options = options;
    this.schema = schema != null ? schema : customize(Json.schema(describe().get("fields")));
  }

  @Override
  public String name() {
    return options.getOrDefault("dbtable", "query");
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 still needs it.
  public StructType schema() {
    return schema;
  }

  /** Without BATCH_WRITE, Spark turns to {@link CaravanSource#createRelation}. */
  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(
        TableCapability.BATCH_READ, TableCapability.STREAMING_WRITE, TableCapability.TRUNCATE);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap ignored) {
    ObjectNode request = Json.request(options);
    request.set("relation", describe().get("relation"));
    request.set("fields", Json.fields(schema));
    request.put("ansi", SQLConf.get().ansiEnabled());
    return new Pushdown(name(), options, request, schema);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return StreamLoad.builder(options, info);
  }

  private synchronized ObjectNode describe() {
    if (description == null) {
      description = Child.ask("describe", Json.request(options));
    }
    return description;
  }

  private StructType customize(StructType natural) {
    String custom = options.getOrDefault("customSchema", "");
    if (custom.trim().isEmpty()) {
      return natural;
    }
    StructField[] fields = natural.fields().clone();
    for (StructField chosen : StructType.fromDDL(custom).fields()) {
      boolean isExact = Arrays.asList(natural.fieldNames()).contains(chosen.name());
      int place = 0;
      while (place < fields.length
          && !(isExact
              ? fields[place].name().equals(chosen.name())
              : fields[place].name().equalsIgnoreCase(chosen.name()))) {
        place++;
      }
      if (place == fields.length) {
        throw new CaravanException(
            "customSchema: there is no column " + chosen.name(),
            "the columns are " + String.join(", ", natural.fieldNames()));
      }
      fields[place] = DataTypes.createStructField(fields[place].name(), chosen.dataType(), true);
    }
    return new StructType(fields);
  }
}
