// What waits for the user: a list, and beside it or in its place the request that is open.
import { ChevronLeft, Inbox as Tray } from "lucide-react";
import { type KeyboardEvent, type RefObject, use, useEffect, useLayoutEffect, useRef, useState } from "react";
import { useLocation } from "wouter";
import { useLive } from "../../api/live";
import { Unheard } from "../../shell/Unheard";
import { LinkButton } from "../../ui/Button";
import { plural } from "../../ui/format";
import { Key } from "../../ui/Marks";
import { Frame } from "../../ui/Page";
import { Empty } from "../../ui/States";
import { ApprovalDetail } from "./ApprovalCard";
import type { Keys } from "./Decide";
import style from "./Inbox.module.css";
import { AgentRow, BatchRow, Group, RequestRow, RunRow } from "./Rows";
import { useAgentsAsking, useAsking } from "./useAsking";
import { type Approval, outcome, subject } from "./wording";

const SPLIT_WIDTH = 720;
const MOVES: Record<string, number> = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 };

function group({ waits_for_others, proposal }: Approval): number {
  return waits_for_others ? 2 : proposal ? 1 : 0;
}

export function Inbox({ openId }: { openId?: string }) {
  const { approvals, interruptions, spend: loaded } = useLive();
  const [, navigate] = useLocation();
  const { docked } = use(Frame);
  const root = useRef<HTMLElement>(null);
  const detail = useRef<HTMLElement>(null);
  const keys = useRef<Keys>(null);
  const split = useWidth(root) >= SPLIT_WIDTH;
  const [said, say] = useNews(loaded && approvals);
  // The feed hears of a decision a moment after its reply.
  const [decided, setDecided] = useState<string[]>([]);
  const pending = approvals.filter(({ approval_id }) => !decided.includes(approval_id));
  const [calls = [], proposals = [], theirs = []] = [0, 1, 2].map((n) => pending.filter((each) => group(each) === n));
  const order = [...calls, ...proposals, ...theirs];
  const asking = useAsking();
  const agents = useAgentsAsking();
  // Only the user changes which request is on show. One that is decided elsewhere stays, and says so.
  const [first, setFirst] = useState<string>();
  const start = openId || !split ? undefined : (first ?? order[0]?.approval_id);
  if (start !== first) setFirst(start);
  const shownId = openId ?? start;
  const place = order.findIndex(({ approval_id }) => approval_id === shownId);
  const shownNow = useRef(shownId);
  useEffect(() => {
    shownNow.current = shownId;
    return () => {
      shownNow.current = undefined;
    };
  });

  useKeptFocus(root);
  useEffect(() => {
    if (!docked && !document.querySelector("dialog[open]")) root.current?.focus();
  }, [docked]);

  function open(approval: Approval | undefined) {
    setFirst(undefined);
    navigate(approval ? `/approvals/${approval.approval_id}` : "/approvals", { replace: true });
    if (!root.current?.contains(document.activeElement)) return;
    const row = approval && root.current.querySelector<HTMLElement>(`[data-row="${approval.approval_id}"]`);
    (row ?? root.current).focus();
  }

  function onDecided(approval: Approval) {
    if (approval.status !== "pending") setDecided((ids) => [...ids, approval.approval_id]);
    if (shownNow.current !== approval.approval_id) return;
    const others = order.filter((each) => each.approval_id !== approval.approval_id && !each.waits_for_others);
    // Not by `place`, since the feed may have taken it off the list already.
    const rank = ({ proposal, approval_id }: Approval) => `${proposal ? 1 : 0}${approval_id}`;
    const next = others.find((each) => rank(each) > rank(approval)) ?? others.at(-1);
    say(`${outcome(approval)[1]}. ${next ? `Next: ${subject(next)}` : "No more requests wait."}`);
    open(next);
  }

  function move(step: number) {
    const rows = [...(root.current?.querySelectorAll<HTMLElement>("[data-row]") ?? [])];
    if (!rows.length) {
      if (order[place + step] || place < 0) open(order[Math.max(place + step, 0)]);
      return;
    }
    const focused = rows.indexOf(document.activeElement as HTMLElement);
    const from = focused < 0 ? place : focused;
    const to = from < 0 ? 0 : from + step;
    if (split && order[to]) open(order[to]);
    else rows[to]?.focus();
  }

  function onKeyDown(event: KeyboardEvent) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.nativeEvent.isComposing) return;
    if ((target as Element).matches("textarea, select, input:not([type=radio])")) return;
    const step = MOVES[key];
    // In the request, the arrows scroll.
    if (step && (key.length === 1 || !detail.current?.contains(target as Node))) {
      event.preventDefault();
      move(step);
    } else if (key === "Escape" && openId && !split) open(undefined);
    else if (!event.repeat && keys.current?.press(key)) event.preventDefault();
  }

  // A stuck task is in no other list.
  const batches = interruptions.filter(
    ({ waiting, needs }) => waiting > 1 || needs.some((need) => need.kind === "conflict" && !need.closed_at),
  );
  const nothing = !order.length && !asking.length && !agents.length && !batches.length;
  const rows = (requests: Approval[]) =>
    requests.map((each) => (
      <RequestRow key={each.approval_id} approval={each} current={each.approval_id === shownId} />
    ));
  return (
    <section
      ref={root}
      className={style.inbox}
      data-split={split}
      aria-label="Inbox"
      tabIndex={-1}
      onKeyDown={onKeyDown}
    >
      {!shownId && nothing ? (
        loaded ? (
          <Empty icon={Tray} title="Nothing waits for you">
            When a run needs your leave or has a question, it shows here.
          </Empty>
        ) : (
          <Unheard />
        )
      ) : (
        (split || !shownId) && (
          <div className={style.list}>
            <div className={style.groups}>
              <Group title="Batches">
                {batches.map((each) => (
                  <BatchRow key={each.interruption_id} interruption={each} />
                ))}
              </Group>
              <Group title="Waiting for approval">{rows(calls)}</Group>
              <Group title="Proposals">{rows(proposals)}</Group>
              <Group title="Waiting for other approvers">{rows(theirs)}</Group>
              <Group title="Waiting for an answer">
                {asking.map((each) => (
                  <RunRow key={each.run.run_id} {...each} />
                ))}
              </Group>
              <Group title="Agents that ask">
                {agents.map((need) => (
                  <AgentRow key={need.need_id} need={need} />
                ))}
              </Group>
              {nothing && loaded && <p className={style.none}>Nothing waits for you.</p>}
            </div>
            <p className={style.keys}>
              <Key>J</Key>
              <Key>K</Key> to move
            </p>
          </div>
        )
      )}
      {shownId && (
        <div className={style.open}>
          {!split && (
            <div className={style.back}>
              <LinkButton href="/approvals" look="quiet" icon={ChevronLeft}>
                All requests
              </LinkButton>
              {place >= 0 && `${place + 1} of ${order.length}`}
            </div>
          )}
          <section key={shownId} ref={detail} className={style.detail} aria-label="Request" tabIndex={0}>
            <ApprovalDetail approvalId={shownId} keys={keys} onDecided={onDecided} />
          </section>
        </div>
      )}
      <p className="unseen" role="status">
        {said}
      </p>
    </section>
  );
}

function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(element.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    if (element.current) observer.observe(element.current);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return width;
}

/** Takes the focus when the control that had it goes, so that the keys go on working. */
function useKeptFocus(root: RefObject<HTMLElement | null>) {
  useEffect(() => {
    let held: Element | undefined;
    const note = ({ target }: FocusEvent) => {
      held = root.current?.contains(target as Node) ? (target as Element) : undefined;
    };
    const observer = new MutationObserver(() => {
      if (held && !held.isConnected && document.activeElement === document.body) root.current?.focus();
    });
    if (root.current) observer.observe(root.current, { childList: true, subtree: true });
    document.addEventListener("focusin", note);
    return () => {
      observer.disconnect();
      document.removeEventListener("focusin", note);
    };
  }, [root]);
}

/** What a screen reader is told. It hears of requests that arrive, but not of those that were there. */
function useNews(approvals: Approval[] | undefined) {
  const [said, say] = useState("");
  const known = useRef<Set<string>>(undefined);
  useEffect(() => {
    if (!approvals) return;
    const fresh = approvals.filter(({ approval_id }) => known.current?.has(approval_id) === false);
    known.current = new Set(approvals.map(({ approval_id }) => approval_id));
    if (fresh[0]) say(`${plural(fresh.length, "new request")}: ${subject(fresh[0]).slice(0, 200)}`);
  }, [approvals]);
  return [said, say] as const;
}
