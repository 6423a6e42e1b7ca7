import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.concurrent.Executors;

/** main returns and leaves an executor behind. With an argument, a server goes on that could still give it work. */
public class Stuck {
    public static void main(String[] args) throws Exception {
        Executors.newFixedThreadPool(1).submit(() -> {}).get();
        if (args.length > 0) {
            ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
            Executors.newFixedThreadPool(1).submit(listener::accept);
        }
        System.out.println("ready");
    }
}
