import { Download, MessageSquare, ScrollText, Trash2 } from "lucide-react";
import { useMemo } from "react";
import { useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useMay, usePages, useRead } from "../../api/queries";
import { Action, Button, LinkButton } from "../../ui/Button";
import { download } from "../../ui/download";
import { plural } from "../../ui/format";
import { RunStatus, Time } from "../../ui/Marks";
import { Page, Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { gist } from "../runs/wording";
import { CitedText, tally } from "./Answer";
import { Ask } from "./Ask";
import { Citing } from "./CitationMark";
import { Claims } from "./Claims";
import { textUrl } from "./links";
import { indexName } from "./names";
import { Caution, Item, List } from "./parts";
import style from "./Research.module.css";
import { Statuses } from "./Statuses";
import { Byline, LocalBadge, Notices, titleOf } from "./Work";

const DELETING = { title: "Delete this report?", detail: "Its chat stays, with the answer in it.", verb: "Delete" };

export function Reports() {
  const reports = usePages("ListReports", {}, (page) => page.reports);
  const underWay = useLive(({ runs }) => runs).filter((run) => run.research && !run.finished_at && !run.shared_by);
  const empty = !underWay.length && (
    <Empty icon={ScrollText} title="No reports yet">
      A research run searches, reads and writes a report in which every citation has a verified quote.
    </Empty>
  );
  return (
    <>
      {useMay("member") && <Ask />}
      <Loaded query={reports} empty={empty}>
        {(reports) => (
          <List label="Reports">
            {underWay.map(({ run_id, session_id, prompt, status }) => (
              <Item
                key={run_id}
                name={gist(prompt)}
                href={`/chat/${session_id}`}
                aside={<RunStatus status={status} />}
              />
            ))}
            {reports.map((report) => (
              <Item
                key={report.report_id}
                name={report.title}
                href={`/research/reports/${report.report_id}`}
                marks={<LocalBadge of={report} />}
                aside={<Time at={report.created_at} />}
              >
                {report.question !== report.title && <p className="muted clip">{report.question}</p>}
                <p className={style.byline}>
                  {report.supported} of {plural(report.claims, "claim")} supported ·{" "}
                  {plural(report.source_count, "source")}
                </p>
              </Item>
            ))}
          </List>
        )}
      </Loaded>
      <More query={reports} />
    </>
  );
}

export function ReportPage({ id }: { id: string }) {
  const [, go] = useLocation();
  const report = useRead("GetReport", { report_id: id });
  async function remove() {
    await call("DeleteReport", { report_id: id });
    go("/research");
  }
  const actions = useMay("member") && report.data && (
    <Action icon={Trash2} label="Delete the report" ask={DELETING} run={remove} />
  );
  return (
    <Page title={report.data?.title ?? "Report"} parent={["/research", "Reports"]} actions={actions}>
      <Loaded query={report}>{(report) => <Report report={report} />}</Loaded>
    </Page>
  );
}

function Report({ report }: { report: Of<"Report"> }) {
  const { grounding, references, searches } = report;
  const sources = useMemo(
    () => new Map(references.flatMap(({ number, source }) => (source ? [[number, source] as const] : []))),
    [references],
  );
  const down = new Set(
    searches.flatMap(({ statuses }) =>
      statuses.filter(({ state }) => state === "unavailable").map(({ index }) => indexName(index)),
    ),
  );
  const noticed = references.filter(({ source }) => source?.work?.notices.length).map(({ number }) => `[${number}]`);
  return (
    <Citing sources={sources}>
      <div className={style.reading}>
        <div className="stack">
          <p className={style.question}>{report.question}</p>
          <div className="row wrap">
            <Button icon={Download} onClick={() => download(`${report.report_id}.md`, [report.markdown])}>
              Markdown
            </Button>
            <Button icon={Download} onClick={() => download(`${report.report_id}.bib`, [report.bibtex])}>
              BibTeX
            </Button>
            <LinkButton look="quiet" icon={MessageSquare} href={`/chat/${report.session_id}`}>
              Open chat
            </LinkButton>
            <span className="grow" />
            <span className={style.aside}>
              <LocalBadge of={report} />
              <Time at={report.created_at} />
            </span>
          </div>
          {down.size > 0 && (
            <Caution>Evidence may be missing, since some searches failed: {[...down].join(", ")}.</Caution>
          )}
          {noticed.length > 0 && <Caution>There is a retraction or another notice for {noticed.join(", ")}.</Caution>}
        </div>
        <article aria-label="Report">
          <CitedText text={report.answer} sources={sources} claims={grounding?.claims} />
        </article>
        {sources.size > 0 && (
          <Section title="References">
            <List label="References">
              {[...sources].map(([number, source]) => (
                <Item
                  key={number}
                  number={number}
                  name={titleOf(source)}
                  href={textUrl(source.text_id)}
                  marks={<Notices work={source.work} />}
                >
                  <Byline of={source} />
                </Item>
              ))}
            </List>
          </Section>
        )}
        {grounding && (
          <Section title="Claims" note={tally(grounding)}>
            <Claims grounding={grounding} />
          </Section>
        )}
        {searches.length > 0 && (
          <Section title="Searches">
            <List label="Searches">
              {searches.map(({ query, statuses }, place) => (
                <Item key={place} name={query}>
                  <Statuses statuses={statuses} />
                </Item>
              ))}
            </List>
          </Section>
        )}
      </div>
    </Citing>
  );
}
