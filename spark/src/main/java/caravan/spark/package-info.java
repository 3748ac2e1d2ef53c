/**
 * The data source {@code caravan}. The driver and each task run the {@code caravan} program, which
 * does all that concerns the database: see docs/spark-protocol.md.
 *
 * <p>One jar serves Scala 2.12 and 2.13, so nothing here may call a method whose signature has a
 * {@code Seq}.
 */
package caravan.spark;
