import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;

/** Trains through JNI, on direct buffers: java Guest.java LIBRARY GRAPH */
public class Guest {
  static final int SIDE = 256;

  static native long create(String graph, FloatBuffer w);
  static native double step(long session, FloatBuffer x, int rows);
  static native void checkpoint(long session, String directory);
  static native void free(long session);
  /** A hash of the handlers of all signals. */
  static native long handlers();
  static native String formatHalf();

  static FloatBuffer filled(float value) {
    FloatBuffer buffer = ByteBuffer.allocateDirect(4 * SIDE * SIDE).order(ByteOrder.nativeOrder()).asFloatBuffer();
    while (buffer.hasRemaining())
      buffer.put(value);
    return buffer;
  }

  static int overflow() {
    return overflow() + 1;
  }

  public static void main(String[] arguments) throws Exception {
    System.load(arguments[0]);
    long handlers = handlers();
    FloatBuffer x = filled(0x1p-8f);
    Callable<Double> training = () -> {
      long session = create(arguments[1], filled(0x1p-16f));
      double loss = 0;
      for (int step = 0; step < 5; ++step) {
        loss = step(session, x, SIDE);
        System.gc();
      }
      free(session);
      return loss;
    };
    for (var loss : Executors.newFixedThreadPool(3).invokeAll(List.of(training, training, training)))
      System.out.println("loss " + loss.get());

    long session = create(arguments[1], filled(0x1p-16f));
    step(session, x, SIDE);
    checkpoint(session, "run");
    try {
      step(session, x, -1);
    } catch (IllegalStateException refusal) {
      System.out.println(refusal.getMessage());
    }
    System.out.println("handlers kept: " + (handlers == handlers()) + ", half: " + formatHalf());
    System.out.println("subnormals kept: " + (filled(Float.MIN_VALUE).get(0) * 2 > 0));
    // The JVM finds this through SIGSEGV.
    try {
      overflow();
    } catch (StackOverflowError expected) {
      System.out.println("the stack overflowed");
    }

    CountDownLatch isBusy = new CountDownLatch(1);
    new Thread(() -> {
      for (int rows = 0;; ++rows) {
        step(session, x, 1 + rows % SIDE);
        isBusy.countDown();
      }
    }).start();
    isBusy.await();
    System.exit(0);
  }
}
