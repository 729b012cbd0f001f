/* Leaves Java threads in the waits that its argument names, and then prints "ready". */
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

public class Waits {
    static class Monitor {
        synchronized void enterThen(Monitor other) {
            bothInside.arriveAndAwaitAdvance();
            synchronized (other) {}
        }
    }

    static class Meter extends Monitor {}
    static class Journal extends Monitor {}

    static final Phaser bothInside = new Phaser(2);

    static native void lockBoth(boolean reversed);

    static void takeBoth(Lock first, Lock second) {
        first.lock();
        bothInside.arriveAndAwaitAdvance();
        second.lock();
    }

    static Thread start(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.start();
        return thread;
    }

    static void awaitState(Thread thread, Thread.State state) throws Exception {
        while (thread.getState() != state)
            Thread.sleep(5);
    }

    static void monitors() throws Exception {
        Monitor meter = new Meter(), journal = new Journal();
        Thread recorder = start("measurement-recorder", () -> meter.enterThen(journal));
        Thread flusher = start("measurement-flusher-\u03a9", () -> journal.enterThen(meter));
        awaitState(recorder, Thread.State.BLOCKED);
        awaitState(flusher, Thread.State.BLOCKED);
    }

    static void locks() throws Exception {
        ReentrantLock plain = new ReentrantLock();
        ReentrantReadWriteLock shared = new ReentrantReadWriteLock();
        Thread reader = start("reader", () -> takeBoth(plain, shared.readLock()));
        Thread writer = start("writer", () -> takeBoth(shared.writeLock(), plain));
        while (!plain.hasQueuedThreads() || !shared.hasQueuedThreads())
            Thread.sleep(5);
        awaitState(reader, Thread.State.WAITING);
        awaitState(writer, Thread.State.WAITING);
    }

    static void idle() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int i = 0; i < 4; i++)
            pool.submit(() -> {}).get();
        pool.submit(() -> { new CountDownLatch(1).await(); return null; });
        pool.submit(() -> { Thread.sleep(Long.MAX_VALUE); return null; });
        new java.util.Timer("timer");
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
        case "monitors":
            monitors();
            break;
        case "locks":
            locks();
            break;
        case "jni":
            System.load(arguments[1]);
            start("native-locker", () -> lockBoth(true));
            lockBoth(false);
            break;
        default:
            idle();
            System.out.println("ready");
            System.in.read();
            System.exit(0);
        }
        System.out.println("ready");
    }
}
