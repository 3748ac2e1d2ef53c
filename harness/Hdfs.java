import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import org.apache.commons.io.FileUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Two NameNodes and a DataNode in one process, set up by the core-site.xml that hdfs.py writes.
 * Each line of input names the NameNode that is to be active; an empty line at the end of each
 * change, and of the start, goes to the file "done".
 */
public class Hdfs {
  public static void main(String[] arguments) {
    try {
      run();
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }

  static void run() throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    UserGroupInformation.setConfiguration(new HdfsConfiguration());
    NameNode.format(settings(0));
    FileUtils.copyDirectory(new File("name0"), new File("name1"));
    NameNode[] nodes = {new NameNode(settings(0)), new NameNode(settings(1))};
    var request = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
    nodes[0].getRpcServer().transitionToActive(request);
    DataNode.createDataNode(null, new HdfsConfiguration());
    for (NameNode node : nodes) {
      while (node.getNamesystem().getCapacityRemaining() == 0) Thread.sleep(20);
    }
    nodes[0].getRpcServer().mkdirs("/tmp", new FsPermission((short) 0777), false);

    var input = new BufferedReader(new InputStreamReader(System.in));
    while (true) {
      FileUtils.write(new File("done"), "\n", "UTF-8", true);
      int active = Integer.parseInt(input.readLine());
      nodes[1 - active].getRpcServer().transitionToStandby(request);
      nodes[active].getRpcServer().transitionToActive(request);
    }
  }

  static Configuration settings(int node) {
    Configuration settings = new HdfsConfiguration();
    settings.set("dfs.ha.namenode.id", "n" + node);
    settings.set("dfs.namenode.name.dir", new File("name" + node).toURI().toString());
    return settings;
  }
}
