-- Set on a row that stands for this many old calls of one UTC day. It has their tokens and cost, and no run or times.
ALTER TABLE calls ADD merged bigint;
