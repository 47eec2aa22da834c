// The scrolling list of rows. Only those in sight are drawn.
import { defaultRangeExtractor, useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown } from "lucide-react";
import {
  type KeyboardEvent,
  type MouseEvent,
  use,
  useCallback,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import { OpenLog, useLog } from "./log";
import { RowView } from "./RowView";
import { type Row, waitsForPerson } from "./rows";
import style from "./Transcript.module.css";

// Older events are fetched while this many rows are still above the screen.
const ROWS_AHEAD = 40;
const AT_END_PIXELS = 6;
const HEIGHTS = { said: 72, reply: 60, call: 30, note: 30, pause: 100, child: 160, message: 72, end: 44, working: 36 };

export function Transcript({ rows }: { rows: Row[] }) {
  const log = use(OpenLog);
  const hasOlder = useLog((state) => state.hasOlder);
  const olderError = useLog((state) => state.olderError);
  const waits = useLog((state) => state.waitsFor);
  const { scroller, atEnd, keepToEnd, showEnd, handlers } = useEnd();
  // The row that was used last stays, with its focus and anything typed into it.
  const [used, setUsed] = useState("");
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    getItemKey: useCallback((place: number) => rows[place]?.key ?? place, [rows]),
    estimateSize: (place) => HEIGHTS[rows[place]?.kind ?? "note"],
    rangeExtractor: useCallback(
      (range: Parameters<typeof defaultRangeExtractor>[0]) => {
        const kept = used ? rows.findLastIndex((row) => row.key === used) : -1;
        return [...new Set([...defaultRangeExtractor(range), kept])].filter((at) => at >= 0).sort((a, b) => a - b);
      },
      [rows, used],
    ),
    initialOffset: () => rows.reduce((sum, row) => sum + HEIGHTS[row.kind], 0),
    overscan: 6,
    paddingStart: hasOlder ? 56 : 8,
    paddingEnd: 20,
    // This keeps the reader's place when older rows arrive. Following the end is left to `useEnd`.
    anchorTo: "end",
    scrollEndThreshold: -1,
  });
  const height = list.getTotalSize();
  const nearStart = (list.range?.startIndex ?? 0) < ROWS_AHEAD;
  useLayoutEffect(keepToEnd, [height, rows]);
  // It looks again after each page, since one may bring too few rows.
  useEffect(() => {
    if (nearStart && hasOlder && !olderError) void log.readOlder();
  }, [log, nearStart, hasOlder, olderError, rows]);
  useEffect(() => {
    log.showEnd = showEnd;
  });
  const showWaiting = () => {
    const place = waits ? rows.findLastIndex(waitsForPerson) : -1;
    if (place < 0) showEnd();
    else list.scrollToIndex(place, { align: "start" });
    scroller.current?.focus({ preventScroll: true });
  };
  return (
    <div className={style.frame}>
      <section ref={scroller} className={style.scroller} aria-label="Conversation" tabIndex={0} {...handlers}>
        <div className={style.rows} style={{ height }}>
          {hasOlder && (
            <div className={style.older}>
              <Problem error={olderError} />
              <Button look="quiet" onClick={() => log.readOlder()}>
                Show earlier messages
              </Button>
            </div>
          )}
          {list.getVirtualItems().map(({ index, key, start }) => (
            <div
              key={key}
              ref={list.measureElement}
              data-index={index}
              className={style.row}
              // A transform would trap the row's menus inside the scroller.
              style={{ top: start }}
              onFocusCapture={() => setUsed(String(key))}
            >
              <RowView row={rows[index] as Row} />
            </div>
          ))}
        </div>
      </section>
      {!atEnd && (
        <Button icon={ArrowDown} className={style.toEnd} onClick={showWaiting}>
          {waits ? "Waiting for you" : "Latest"}
        </Button>
      )}
    </div>
  );
}

/** Keeps a scroller at its end, for as long as the user leaves it there. */
function useEnd() {
  const scroller = useRef<HTMLElement>(null);
  const pinned = useRef(true);
  const lastTop = useRef(0);
  const [atEnd, setAtEnd] = useState(true);
  const keepToEnd = useCallback(() => {
    const element = scroller.current;
    if (!element || !pinned.current) return;
    element.scrollTop = element.scrollHeight;
    lastTop.current = element.scrollTop;
  }, []);
  useEffect(() => {
    const sizes = new ResizeObserver(keepToEnd);
    if (scroller.current) sizes.observe(scroller.current);
    return () => sizes.disconnect();
  }, [keepToEnd]);
  function look() {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    if (scrollHeight - scrollTop - clientHeight < AT_END_PIXELS) pinned.current = true;
    else if (scrollTop < lastTop.current) pinned.current = false;
    lastTop.current = scrollTop;
    setAtEnd(pinned.current);
  }
  // What the user unfolds opens downwards, and stays where it was clicked.
  function unfold({ target }: MouseEvent) {
    if (!(target as Element).closest("[aria-expanded=false]:not([aria-haspopup])")) return;
    pinned.current = false;
    requestAnimationFrame(() => requestAnimationFrame(look));
  }
  function showEnd() {
    pinned.current = true;
    setAtEnd(true);
    keepToEnd();
  }
  // The browser would glide there, and stop at the first row whose height turns out otherwise.
  function jump(event: KeyboardEvent) {
    if (event.target !== scroller.current || !["Home", "End"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "End") return showEnd();
    pinned.current = false;
    scroller.current.scrollTop = 0;
  }
  return { scroller, atEnd, keepToEnd, showEnd, handlers: { onScroll: look, onClickCapture: unfold, onKeyDown: jump } };
}
