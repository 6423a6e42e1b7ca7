import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** A pool, a daemon, a shutdown hook, and a null check that the JVM may do with SIGSEGV. */
public class Pools {
    static volatile String missing;

    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        Thread daemon = new Thread(() -> {
            while (true) {
                LockSupport.parkNanos(5_000_000);
            }
        });
        daemon.setDaemon(true);
        daemon.start();

        ExecutorService pool = Executors.newFixedThreadPool(3);
        for (int i = 0; i < 6; i++) {
            int n = i;
            System.out.println(pool.submit(() -> n * n).get());
        }
        pool.shutdown();
        try {
            System.out.println(missing.length());
        } catch (NullPointerException e) {
            System.out.println("caught");
        }
    }
}
