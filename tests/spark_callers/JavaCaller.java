import caravan.spark.Caravan;
import java.util.Collections;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Takes a database's URL and a scratch folder. Reads the table t, and writes what it finds. */
final class JavaCaller {
  private JavaCaller() {}

  public static void main(String[] arguments) throws Exception {
    Map<String, String> database = Collections.singletonMap("url", arguments[0]);
    SparkSession spark = SparkSession.builder().getOrCreate();
    Dataset<Row> rows =
        spark
            .read()
            .format("caravan")
            .options(database)
            .option("dbtable", "t")
            .option("numPartitions", 3)
            .load();
    Dataset<Row> some = rows.where("id > 10 AND label LIKE 'row%'").cache();
    some.head();
    some.write().format("caravan").options(database).option("dbtable", "copied").save();
    Caravan.execute(database, "CREATE TABLE counted AS SELECT " + rows.count() + " AS id");

    rows.select("id").limit(5).write().csv(arguments[1] + "/source");
    spark
        .readStream()
        .schema("id INT")
        .csv(arguments[1] + "/source")
        .writeStream()
        .format("caravan")
        .options(database)
        .option("dbtable", "streamed")
        .option("checkpointLocation", arguments[1] + "/checkpoint")
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    spark.stop();
  }
}
