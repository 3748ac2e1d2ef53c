package caravan.spark;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.connector.ExternalCommandRunner;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.CreatableRelationProvider;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.Tuple2;
import scala.collection.Iterator;

/** What {@code format("caravan")} finds. */
public final class CaravanSource
    implements DataSourceRegister, TableProvider, CreatableRelationProvider, ExternalCommandRunner {
  private CaravanTable inferred;

  @Override
  public String shortName() {
    return "caravan";
  }

  @Override
  public String toString() {
    return shortName();
  }

  /** A table that is written to need not exist, so Spark must not ask for its schema. */
  @Override
  public boolean supportsExternalMetadata() {
    return true;
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    inferred = new CaravanTable(options, null);
    return inferred.schema();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    if (options.containsKey(BatchLoad.OPTION)) {
      return BatchLoad.find(options.get(BatchLoad.OPTION));
    }
    CaravanTable table = inferred;
    inferred = null;
    return table != null ? table : new CaravanTable(new CaseInsensitiveStringMap(options), schema);
  }

  /** Only this older interface is told of all four save modes. */
  @Override
  public BaseRelation createRelation(
      SQLContext context,
      SaveMode mode,
      scala.collection.immutable.Map<String, String> parameters,
      Dataset<Row> rows) {
    Map<String, String> options = new HashMap<>();
    for (Iterator<Tuple2<String, String>> each = parameters.iterator(); each.hasNext(); ) {
      Tuple2<String, String> option = each.next();
      options.put(option._1(), option._2());
    }
    BatchLoad.write(
        rows, new CaseInsensitiveStringMap(options), mode.name().toLowerCase(Locale.ROOT));
    return new BaseRelation() {
      @Override
      public SQLContext sqlContext() {
        return context;
      }

      @Override
      public StructType schema() {
        return rows.schema();
      }
    };
  }

  /**
   * Spark 4 asks this, and by default leaves out intervals. Variants and shapes would come in its
   * own encoding.
   */
  public boolean supportsDataType(DataType type) {
    if (type instanceof StructType) {
      return Arrays.stream(((StructType) type).fields())
          .allMatch(field -> supportsDataType(field.dataType()));
    } else if (type instanceof ArrayType) {
      return supportsDataType(((ArrayType) type).elementType());
    } else if (type instanceof MapType) {
      return supportsDataType(((MapType) type).valueType());
    }
    return !type.typeName().matches("variant|geo.*");
  }

  @Override
  public String[] executeCommand(String sql, CaseInsensitiveStringMap options) {
    Caravan.execute(options, sql);
    return new String[0];
  }
}
