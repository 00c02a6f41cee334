-- Tests the word count with no socket:  fuseline test queries/tested/word_count.test.sql
TEST SCRIPT '../word_count.flow';

TEST 'each word is printed with its count so far'
GIVEN socket VALUES ('to be or'), ('not to be')
EXPECT print VALUES ('to', 1), ('be', 1), ('or', 1), ('not', 1), ('to', 2), ('be', 2);
