import org.apache.spark.sql.SparkSession

/** Takes a database's URL. Reads the table t, and writes what it finds. */
object ScalaCaller {
  def main(arguments: Array[String]): Unit = {
    val database = Map("url" -> arguments(0))
    val spark = SparkSession.builder().getOrCreate()
    val reader = spark.read.format("caravan").options(database).option("dbtable", "t")
    val rows = reader.option("numPartitions", 3).load()
    val some = rows.where("id > 10")
    some.write.format("caravan").options(database).option("dbtable", "copied").save()
    spark.executeCommand("caravan", s"CREATE TABLE counted AS SELECT ${rows.count()} id", database)
    spark.stop()
  }
}
