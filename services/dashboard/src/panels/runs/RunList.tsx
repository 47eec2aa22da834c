import { ListTree, Lock, SearchX, ThumbsDown, ThumbsUp } from "lucide-react";
import { memo } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useMay, usePages } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { cost, count, duration, plural } from "../../ui/format";
import { RunStatus, Time } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { FilterBar } from "./FilterBar";
import { requestFor, useFilters } from "./filters";
import style from "./List.module.css";
import { lastName, millisecondsOf, titleOf } from "./wording";

export function RunList() {
  const filtering = useFilters();
  const query = usePages("ListRuns", requestFor(filtering.filters), (page) => [page], { keep: true });
  const runs = query.data?.flatMap((page) => page.runs);
  const may = useMay("member");
  const unsearched = query.data?.[0]?.unsearched ?? 0;
  const empty = Object.values(filtering.filters).some(Boolean) ? (
    <Empty icon={SearchX} title="No run matches">
      Try fewer words or filters. A search finds words by their start.
    </Empty>
  ) : (
    <Empty icon={ListTree} title="No runs yet">
      Each message that you send starts a run, which is kept here with its steps, cost and changes.
      {may ? (
        <LinkButton href="/chat">Start a chat</LinkButton>
      ) : (
        <LinkButton href="/runs?whose=shared">Show the runs shared with you</LinkButton>
      )}
    </Empty>
  );
  return (
    <Page title="Runs">
      <div className="stack">
        <FilterBar {...filtering} />
        {unsearched > 0 && (
          <p className="muted">The index is still being built, so this leaves out {plural(unsearched, "older run")}.</p>
        )}
        <p className="unseen" role="status">
          {runs && `${plural(runs.length, "run")} shown`}
        </p>
        <Loaded query={{ ...query, data: runs }} empty={empty}>
          {(shown) => (
            <ul className={style.runs} aria-label="Runs, newest first" aria-busy={query.isPlaceholderData}>
              {shown.map((run) => (
                <Row key={run.run_id} run={run} />
              ))}
            </ul>
          )}
        </Loaded>
        <More query={query} />
      </div>
    </Page>
  );
}

const Row = memo(function Row({ run }: { run: Of<"Run"> }) {
  const took = millisecondsOf(run);
  const Rating = run.rating === "good" ? ThumbsUp : ThumbsDown;
  const files = run.changed_files.length;
  return (
    <li className={style.run}>
      <span className={style.title}>
        <Link href={`/runs/${run.run_id}`} className="clip">
          {titleOf(run)}
        </Link>
        {run.local_only && <Lock role="img" aria-label="Local only" />}
        {run.rating && <Rating role="img" aria-label={`Rated ${run.rating}`} />}
      </span>
      <span className={style.about}>
        {[
          run.shared_by && `Shared by ${run.shared_by}`,
          run.label,
          lastName(run.workspace),
          run.model,
          files && `${plural(files, "file")} changed`,
          run.error,
        ]
          .filter(Boolean)
          .join(" · ")}
      </span>
      <span className={style.status}>
        <RunStatus status={run.status} />
      </span>
      <span className={style.used}>
        {cost(run)}
        <small>{count(run.input_tokens + run.output_tokens)} tokens</small>
      </span>
      <span className={style.when}>
        <Time at={run.created_at} />
        {took !== undefined && <small>{duration(took)}</small>}
      </span>
    </li>
  );
});
